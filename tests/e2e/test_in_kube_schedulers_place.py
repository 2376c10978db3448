"""moorage with the flags, the user and the built-in roles that kubeadm gives kube-scheduler."""

from moorage.testing import make_node, make_pod
from moorage.testing.process import free_port

LEASE = {
    "apiVersion": "coordination.k8s.io/v1",
    "kind": "Lease",
    "metadata": {"name": "kube-scheduler", "namespace": "kube-system"},
}


def test_kubeadms_flags_start_a_default_scheduler(live):
    plane = live.control_plane
    conf = plane.write_kubeconfig({"token": plane.token, "as": "system:kube-scheduler"})
    moorage = live.start_moorage(
        {"profiles": [{"schedulerName": "default-scheduler"}]},
        f"--authentication-kubeconfig={conf}",
        f"--authorization-kubeconfig={conf}",
        "--bind-address=127.0.0.1",
        f"--kubeconfig={conf}",
        "--leader-elect=true",
        # What hardened and highly available clusters add.
        "--profiling=false",
        "--tls-min-version=VersionTLS13",
        "--leader-elect-lease-duration=137s",
        f"--secure-port={free_port()}",
    )
    live.create(make_node())

    assert live.wait_bound(*live.create(make_pod(schedulerName="default-scheduler"))) == "n1"
    assert live.get(LEASE)["spec"]["leaseDurationSeconds"] == 137
    assert "--authentication-kubeconfig is ignored" in moorage.log()
    assert f"Connected to {plane.url}, Kubernetes v1.3" in moorage.log()
    assert f"the context 'test' of kubeconfig {conf}" in moorage.log()
    assert "is newer than" not in moorage.log()
    assert "forbidden" not in moorage.log()
