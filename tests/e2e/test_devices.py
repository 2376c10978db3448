"""Dynamic resource allocation on a real API server."""

from moorage.testing import make_pod
from plugins.builtin.tests.devices.builders import (
    API,
    ATTRIBUTES,
    DRIVER,
    MUST_ATTACH,
    SERVES_GPU,
    device,
    device_class,
    devices_of,
    pod_claiming,
    pod_from_template,
    pod_wanting,
    resource_claim,
    resource_slice,
    taint_rule,
    wish,
)
from plugins.builtin.tests.volumes.builders import ZONE, make, zoned_nodes
from tests.parity.compare import allocated_to
from tests.parity.device_features import conditions_met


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


def test_taints_extended_resources_and_binding_conditions_under_the_shipped_role(gated):
    live, tolerations = gated, [{"key": "broken", "operator": "Exists"}]
    nic = device("nic") | {"allowMultipleAllocations": True, "capacity": {"bw": {"value": "10G"}}}
    live.create(
        *zoned_nodes(),
        device_class(**SERVES_GPU),
        resource_slice("n1", [device("drained")]),
        resource_slice("n2", [nic | MUST_ATTACH]),
        rule := taint_rule("drain", "v1alpha3", pool="n1"),
    )
    live.start_moorage()

    def allocated(pod):
        return allocated_to(pod, live.list(API, "ResourceClaim"))

    def report(pod, kind):
        (claim,) = live.until(lambda: allocated(pod))
        assert (devices_of(claim), live.node_of(pod)) == (["n2/nic"], None)
        assert claim["status"]["allocation"]["allocationTimestamp"]
        live.patch(claim, {"status": {"devices": conditions_met(claim, kind)}}, "status")
        return claim

    # The first attachment fails, so the pod's claim is deleted and made again.
    (extended,) = live.create(pod_wanting("extended"))
    failed = report(extended, "bindingFailureConditions")["metadata"]["uid"]
    live.until(lambda: any(one["metadata"]["uid"] != failed for one in allocated(extended)))
    claim = report(extended, "bindingConditions")
    assert live.wait_bound(extended) == "n2"
    status = live.get(extended)["status"]["extendedResourceClaimStatus"]
    assert status["resourceClaimName"] == claim["metadata"]["name"]

    _, plain = live.create(resource_claim("plain"), pod_claiming("plain"))
    assert "2 cannot allocate all claims" in live.wait_unschedulable(plain)
    watcher = resource_claim("tolerant", wish(tolerations=tolerations))
    _, tolerant = live.create(watcher, pod_claiming("tolerant"))
    assert live.wait_bound(tolerant) == "n1"
    (result,) = live.get(watcher)["status"]["allocation"]["devices"]["results"]
    assert result["tolerations"] == tolerations

    live.patch(watcher, {"status": {"allocation": None, "reservedFor": None}}, "status")
    live.delete(rule)
    assert live.wait_bound(plain) == "n1"
    account = "--as=system:serviceaccount:moorage-system:moorage"
    may = ["auth", "can-i", "update", "resourceclaims", "--subresource=binding", "-A", account]
    assert live.kubectl(*may).strip() == "yes"


def test_role_that_cannot_list_taint_rules_holds_back_only_pods_that_need_devices(gated):
    live = gated
    live.service_account_token()
    role = live.get(make("ClusterRole", "moorage", "rbac.authorization.k8s.io/v1"))
    older = [
        rule | {"resources": [one for one in rule["resources"] if one != "devicetaintrules"]}
        for rule in role["rules"]
    ]
    live.patch(role, {"rules": older})
    live.create(*zoned_nodes(), device_class(), resource_slice("n1", 1), resource_claim("job"))
    web, job = live.create(make_pod("web"), pod_claiming("job"))
    live.start_moorage()
    live.wait_bound(web)
    assert "list and watch devicetaintrules" in live.wait_unschedulable(job)
    live.patch(role, {"rules": role["rules"]})
    assert live.wait_bound(job) == "n1"
