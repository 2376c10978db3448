"""The kustomize manifests, on the real API server."""

import re
import shutil
import subprocess
import sysconfig
from contextlib import suppress
from itertools import combinations, count
from pathlib import Path

import pytest
import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from moorage.config import resolve_config
from moorage.plugin.discovery import Registry
from moorage.testing import make_node, make_pod
from moorage.testing.binaries import binary
from moorage.testing.process import Process, free_port

ROOT = Path(__file__).parents[2]
BASE, OVERLAY = Path("config/deploy"), Path("config/examples/overlay")
NAMESPACE = "moorage-system"
PLUGINS = {
    "gang": "Coscheduling",
    "numa": "NodeResourceTopologyMatch",
    "quota": "CapacityScheduling",
    "reservation": "Reservation",
    "sandbox": "BatchSandbox",
}
DEBUG_ROUTES = [
    "/configz",
    "/debug/queue",
    "/debug/nodes",
    "/debug/nodes/n1",
    "/debug/pods/default/web",
]

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


@pytest.fixture
def checkout(tmp_path):
    """A copy of the manifests that a test may edit."""
    for folder in (BASE, OVERLAY, *(f"plugins/{package}/deploy" for package in PLUGINS)):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def apply(live, folder):
    # Pod Security only warns about a Deployment, and rejects its pods later.
    live.kubectl("apply", "--warnings-as-errors", "-k", folder)


def token_of(live, namespace, account):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    return live.control_plane.call("POST", path, {"spec": {}})["status"]["token"]


def token_with_role(live, role):
    live.kubectl("create", "serviceaccount", role)
    live.kubectl(
        "create",
        "clusterrolebinding",
        role,
        "--clusterrole",
        role,
        f"--serviceaccount=default:{role}",
    )
    return token_of(live, "default", role)


class Replica:
    """The applied Deployment's container as a process: its args, its config and its account."""

    def __init__(self, live):
        (deployment,) = live.list("apps/v1", "Deployment")
        namespace, pod = deployment["metadata"]["namespace"], deployment["spec"]["template"]["spec"]
        (self.container,) = pod["containers"]
        plane, self.port = live.control_plane, free_port()
        (volume,) = (volume for volume in pod["volumes"] if "configMap" in volume)
        (mount,) = (m for m in self.container["volumeMounts"] if m["name"] == volume["name"])
        folder = plane.new_path("mount")
        folder.mkdir()
        path = f"/api/v1/namespaces/{namespace}/configmaps/{volume['configMap']['name']}"
        for name, text in plane.call("GET", path)["data"].items():
            (folder / name).write_text(text)
        args = [arg.replace(mount["mountPath"], str(folder)) for arg in self.container["args"]]
        user = {"token": token_of(live, namespace, pod["serviceAccountName"])}
        args += [f"--kubeconfig={plane.write_kubeconfig(user)}"]
        args += ["--bind-address=127.0.0.1", f"--secure-port={self.port}"]
        moorage = Path(sysconfig.get_path("scripts"), "moorage")
        self.process = Process([moorage, *args], plane.new_path("replica.log"))
        live.processes.append(self.process)
        # Like the kubelet, this does not verify the certificate.
        self._http = urllib3.PoolManager(cert_reqs="CERT_NONE", retries=False, timeout=30)

    def get(self, path, token=""):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self._http.request("GET", f"https://127.0.0.1:{self.port}{path}", headers=headers)

    def passes(self, probe):
        request = self.container[probe]["httpGet"]
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        assert request["scheme"] == "HTTPS"
        assert f"--secure-port={ports[request['port']]}" in self.container["args"]
        with suppress(urllib3.exceptions.HTTPError):
            return self.get(request["path"]).status == 200


def metrics_in_the_manual():
    manual = (ROOT / "docs/operations.md").read_text()
    return set(re.findall(r"\b(?:scheduler|leader_election|process|rest_client)_[a-z_]+\b", manual))


def test_two_replicas_pass_their_probes_bind_and_hand_over(live):
    apply(live, ROOT / BASE)
    live.create(make_node("n1", cpu=1))
    replicas = [Replica(live), Replica(live)]
    for replica in replicas:
        live.until(lambda: replica.passes("startupProbe"))  # noqa: B023
        assert replica.passes("livenessProbe")
        assert replica.passes("readinessProbe")
    assert live.wait_bound(*live.create(make_pod("web"))) == "n1"

    (leader,) = (replica for replica in replicas if "Leading" in replica.process.log())
    assert leader.process.terminate() == 0
    assert live.wait_bound(*live.create(make_pod("next"))) == "n1"


def test_the_overlay_runs_all_four_plugins_and_the_reader_roles_open_their_routes(live):
    apply(live, ROOT / OVERLAY)
    replica = Replica(live)
    scraper = token_with_role(live, "moorage-metrics-reader")
    debugger = token_with_role(live, "moorage-debug-reader")
    live.create(make_node("n1", cpu=2))
    gang = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "2"}
    for pod in live.create(*(make_pod(name, annotations=gang) for name in ("web", "db"))):
        assert live.wait_bound(pod) == "n1"
    (reservation,) = live.create(
        {
            "apiVersion": "scheduling.moorage.dev/v1alpha1",
            "kind": "Reservation",
            "metadata": {"name": "room"},
            "spec": {
                "owners": [{"labelSelector": {"matchLabels": {"app": "later"}}}],
                "tasks": [{"name": "one", "template": {"spec": make_pod(cpu=1)["spec"]}}],
            },
        }
    )
    live.until(lambda: live.get(reservation).get("status", {}).get("phase") == "Available")

    for route in DEBUG_ROUTES:
        assert (replica.get(route, debugger).status, replica.get(route, scraper).status) == (
            200,
            403,
        )
    assert replica.get("/metrics", debugger).status == 403
    assert replica.get("/metrics", scraper).status == 200
    running = replica.get("/configz", debugger)
    assert all(f'"{name}"' in running.data.decode() for name in PLUGINS.values())
    assert "forbidden" not in replica.process.log()


def test_every_metric_in_the_manual_is_served(live):
    apply(live, ROOT / BASE)
    replica = Replica(live)
    live.create(make_node("n1", cpu=1), make_pod("victim", cpu=1, nodeName="n1"))
    live.wait_unschedulable(*live.create(make_pod("urgent", cpu=1, priority=9)))
    named, serial = metrics_in_the_manual(), count()
    assert "scheduler_pending_pods" in named

    def all_are_served():
        (pod,) = live.create(make_pod(f"p{next(serial)}"))  # Only some attempts are timed.
        live.wait_bound(pod)
        live.delete(pod)
        text = replica.get("/metrics", live.control_plane.token).data.decode()
        families = list(text_string_to_metric_families(text))
        named.difference_update(family.name for family in families)
        named.difference_update(sample.name for family in families for sample in family.samples)
        return not named

    live.until(all_are_served, what=named)


def test_the_pods_are_admitted_spread_over_nodes_and_rolled_by_a_new_config(live, checkout):
    def node(name, cpu):
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        return make_node(name, cpu=cpu, memory=f"{4 * cpu}Gi", labels=labels)

    def placed(at_least):
        pods = [pod for pod in live.list("v1", "Pod") if pod["spec"].get("nodeName")]
        return pods if len(pods) >= at_least else None

    live.create(node("roomy", 64), node("small", 2))
    live.start_controller_manager("--controllers=deployment-controller,replicaset-controller")
    live.start_kube_scheduler()
    apply(live, checkout / BASE)
    enforced = live.control_plane.call("GET", f"/api/v1/namespaces/{NAMESPACE}")["metadata"]
    assert enforced["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    pods = live.until(lambda: placed(2))
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == ["roomy", "small"]
    (budget,) = live.list("policy/v1", "PodDisruptionBudget")
    (service,) = (s for s in live.list("v1", "Service") if s["metadata"]["namespace"] == NAMESPACE)
    for pod in pods:
        assert pod["spec"]["priority"] == 1_000_000_000
        assert (
            budget["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        )
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()

    with (checkout / BASE / "config.yaml").open("a") as config:
        config.write("podMaxBackoffSeconds: 5\n")
    apply(live, checkout / BASE)
    pods = live.until(lambda: placed(3))
    assert len({pod["spec"]["volumes"][0]["configMap"]["name"] for pod in pods}) == 2


def test_calls_have_the_priority_levels_of_kube_schedulers(live):
    apply(live, ROOT / BASE)
    plane = live.control_plane
    levels = live.list("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration")
    names = {level["metadata"]["uid"]: level["metadata"]["name"] for level in levels}
    wanted = {
        "GET /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/moorage": "leader-election",
        "POST /api/v1/namespaces/default/pods/web/binding": "workload-high",
        "GET /api/v1/nodes": "workload-high",
        "GET /apis": "workload-high",
    }
    headers = {"Authorization": f"Bearer {token_of(live, NAMESPACE, 'moorage')}"}

    def level_of(method, path):
        reply = http.request(method, plane.url + path)
        return names[reply.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    with urllib3.PoolManager(ca_certs=str(plane.certificate), headers=headers) as http:
        live.until(lambda: {line: level_of(*line.split()) for line in wanted} == wanted)


@pytest.mark.parametrize(
    "kept", [kept for size in range(5) for kept in combinations(PLUGINS, size)], ids="+".join
)
def test_deleting_two_lines_of_the_overlay_drops_a_plugin(checkout, kept):
    dropped = [f"plugins/{package}/" for package in PLUGINS if package not in kept]
    dropped += [f"name: {name}" for package, name in PLUGINS.items() if package not in kept]
    for path in (checkout / OVERLAY).iterdir():
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(line for line in lines if not any(d in line for d in dropped)))

    built = subprocess.check_output([binary("kubectl"), "kustomize", checkout / OVERLAY])
    objects = list(yaml.safe_load_all(built))
    bound = {o["roleRef"]["name"] for o in objects if o["kind"] == "ClusterRoleBinding"}
    assert bound == {"moorage", *(f"moorage-{package}" for package in kept)}
    (config_map,) = (o for o in objects if o["kind"] == "ConfigMap")
    config = resolve_config(yaml.safe_load(config_map["data"]["config.yaml"]), Registry())
    running = {name for names in config.profiles[0].points.values() for name in names}
    assert running & set(PLUGINS.values()) == {PLUGINS[package] for package in kept}
