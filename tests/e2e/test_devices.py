"""Dynamic resource allocation on a real API server."""

from plugins.builtin.tests.devices.builders import (
    API,
    ATTRIBUTES,
    DRIVER,
    device,
    device_class,
    devices_of,
    pod_claiming,
    pod_from_template,
    resource_claim,
    resource_slice,
    wish,
)
from plugins.builtin.tests.volumes.builders import ZONE, make, zoned_nodes


def test_devices_are_allocated_from_a_template_once_each_and_passed_on(live):
    spec = resource_claim("template", wish(f'{ATTRIBUTES}.model == "a100"'))["spec"]
    gpus = [device("t", model="t4"), device("a0", model="a100"), device("a1", model="a100")]
    live.create(
        *zoned_nodes(),
        device_class(),
        resource_slice("n1", gpus),
        resource_slice("n2", gpus[:2]),
        make("ResourceClaimTemplate", "one-gpu", API, spec={"spec": spec}),
    )
    live.start_controller_manager()
    scheduler = live.start_moorage()

    def devices_for(pod):
        (generated,) = live.get(pod)["status"]["resourceClaimStatuses"]
        claim = live.get(resource_claim(generated["resourceClaimName"]))
        assert [one["uid"] for one in claim["status"]["reservedFor"]] == [pod["metadata"]["uid"]]
        (only,) = devices_of(claim)
        assert only.startswith(live.node_of(pod))
        return only

    pods = live.create(*[pod_from_template(f"job{n}") for n in range(3)])
    for pod in pods:
        live.wait_bound(pod)
    devices = [devices_for(pod) for pod in pods]
    assert sorted(devices) == ["n1/a0", "n1/a1", "n2/a0"]

    scheduler.kill()
    live.start_moorage()
    (late,) = live.create(pod_from_template("late"))
    assert "2 cannot allocate all claims" in live.wait_unschedulable(late)

    live.patch(pods[0], {"status": {"phase": "Succeeded"}}, "status")
    live.wait_bound(late)
    assert devices_for(late) == devices[0]


def test_allocations_are_written_as_kube_scheduler_writes_them(live):
    # These are sent with white space, which makes the API server refuse JSON updates of a claim.
    def config(text, *requests):
        opaque = {"opaque": {"driver": DRIVER, "parameters": {"text": text}}}
        return opaque | ({"requests": list(requests)} if requests else {})

    def of_kind(kind, **fields):
        return wish(f'{ATTRIBUTES}.kind == "{kind}"', adminAccess=True, **fields)

    in_a = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
    admin = {"labels": {"resource.kubernetes.io/admin-access": "true"}}
    live.create(
        *zoned_nodes(),
        make("Namespace", "admin", "v1", admin),
        device_class(config=[config("class")]),
        device_class("plain"),
        resource_slice("n1", [device(f"d{n}", kind="local") for n in range(2)]),
        resource_slice(
            "zone", [device("d", kind="zonal")], nodeSelector={"nodeSelectorTerms": [in_a]}
        ),
        resource_slice("fabric", [device("d", kind="anywhere")], allNodes=True),
    )
    second_choice = [wish("false"), wish(f'{ATTRIBUTES}.kind == "local"')]
    configs = [config("all"), config("r0", "r0"), config("s0", "r0/s0"), config("s1", "r0/s1")]
    claims = {
        "choice": ([second_choice], configs),
        "local": ([of_kind("local", allocationMode="All"), of_kind("zonal")], configs[:2]),
        "zonal": ([of_kind("zonal"), of_kind("anywhere", deviceClassName="plain")], []),
        "anywhere": ([of_kind("anywhere")], []),
    }

    def allocations(scheduler_name):
        written = {}
        for name, (requests, config_entries) in claims.items():
            unique = f"{name}-{scheduler_name}"
            claim = resource_claim(unique, *requests, namespace="admin", config=config_entries)
            pod = pod_claiming(unique, namespace="admin", schedulerName=scheduler_name)
            live.create(claim, pod)
            live.wait_bound(pod)
            now = live.get(claim)
            written[name] = (now["metadata"]["finalizers"], now["status"]["allocation"])
            live.patch(claim, {"status": {"allocation": None, "reservedFor": None}}, "status")
        return written

    live.start_kube_scheduler()
    theirs = allocations("default-scheduler")
    live.start_moorage()
    assert allocations("moorage") == theirs
