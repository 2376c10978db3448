"""What a generated pod can ask for. A trait adds to its pod, and returns the objects it needs."""

from functools import partial

from plugins.builtin.tests.devices.builders import resource_claim, wish
from plugins.builtin.tests.volumes.builders import HOST, ZONE, bound_pair, claim
from plugins.numa.tests.topologies import binding, exclusive
from plugins.reservation.tests.support import OWNED
from tests.composition.outsiders import OUTSIDERS

POOL = "pool"
TAINT = {"key": "special", "effect": "NoSchedule"}


def name_of(pod):
    return pod["metadata"]["name"]


def append(holder, field, entry):
    holder[field] = [*holder.get(field, ()), entry]


def label(key, value, pod):
    pod["metadata"]["labels"][key] = value


def field(name, value, pod):
    pod["spec"][name] = value


def spread(key, pod, **more):
    label("web", "", pod)
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", **more}
    others = [
        c for c in pod["spec"].get("topologySpreadConstraints", ()) if c["topologyKey"] != key
    ]
    selector = {"labelSelector": {"matchLabels": {"web": ""}}}
    field("topologySpreadConstraints", [*others, rule | selector], pod)


def spread_in_pool(policy, pod):
    spread(ZONE, pod, nodeAffinityPolicy=policy)
    field("nodeSelector", {POOL: "x"}, pod)


def affinity(kind, key, pod, *, is_selected=True, required=True):
    if is_selected:
        label(kind, "", pod)
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {kind: ""}}}
    rules = pod["spec"].setdefault("affinity", {}).setdefault(kind, {})
    if required:
        append(rules, "requiredDuringSchedulingIgnoredDuringExecution", term)
    else:
        weighted = {"weight": 50, "podAffinityTerm": term}
        append(rules, "preferredDuringSchedulingIgnoredDuringExecution", weighted)


def host_port(pod):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]


def mount(name, pod):
    append(pod["spec"], "volumes", {"name": name, "persistentVolumeClaim": {"claimName": name}})


def unbound_claim(class_name, pod, *, shared=False, size="1Gi"):
    name = f"{'shared' if shared else name_of(pod)}-{class_name}-{size.lower()}"
    mount(name, pod)
    return [claim(name, size=size, storageClassName=class_name)]


def bound_claim(pod, name=None, **more):
    name = name or f"{name_of(pod)}-bound"
    mount(name, pod)
    return bound_pair(name, **more)


def inline_disk(pod):
    append(pod["spec"], "volumes", {"name": "disk", "gcePersistentDisk": {"pdName": "one"}})


def devices(count, pod, *, shared=False):
    name = f"{'shared' if shared else name_of(pod)}-{count}"
    append(pod["spec"], "resourceClaims", {"name": name, "resourceClaimName": name})
    return [resource_claim(name, wish(count=count))]


def aligned(build, pod):
    main = pod["spec"]["containers"][0]
    model = build("model", main["resources"]["requests"]["cpu"])
    main["resources"] = model["spec"]["containers"][0]["resources"]
    pod["metadata"]["annotations"] |= model["metadata"]["annotations"]


FEATURES = {
    "spread": {
        "spread over zones": partial(spread, ZONE),
        "spread over nodes": partial(spread, HOST),
        "spread over three zones": partial(spread, ZONE, minDomains=3),
        "spread over tolerated nodes": partial(spread, ZONE, nodeTaintsPolicy="Honor"),
        "spread over the pool": partial(spread_in_pool, "Honor"),
        "spread beyond the pool": partial(spread_in_pool, "Ignore"),
        "rather spread": partial(spread, ZONE, whenUnsatisfiable="ScheduleAnyway"),
        "counts for spread": partial(label, "web", ""),
        "tolerant": partial(field, "tolerations", [{"operator": "Exists"}]),
    },
    "affinity": {
        "together in a zone": partial(affinity, "podAffinity", ZONE),
        "together on a node": partial(affinity, "podAffinity", HOST),
        "follows": partial(affinity, "podAffinity", ZONE, is_selected=False),
        "rather together": partial(affinity, "podAffinity", HOST, required=False),
        "followed": partial(label, "podAffinity", ""),
    },
    "anti-affinity": {
        "alone in a zone": partial(affinity, "podAntiAffinity", ZONE),
        "alone on a node": partial(affinity, "podAntiAffinity", HOST),
        "shuns": partial(affinity, "podAntiAffinity", ZONE, is_selected=False),
        "shunned": partial(label, "podAntiAffinity", ""),
    },
    "ports": {"host port": host_port},
    "unbound volumes": {
        "small volume": partial(unbound_claim, "local"),
        "large volume": partial(unbound_claim, "local", size="2Gi"),
        "shared volume": partial(unbound_claim, "local", shared=True),
        "new volume": partial(unbound_claim, "dynamic"),
        "shared new volume": partial(unbound_claim, "dynamic", shared=True),
    },
    "bound volumes": {
        "bound volume": bound_claim,
        "shared bound volume": partial(bound_claim, name="shared"),
        "ReadWriteOncePod": partial(bound_claim, name="once", mode="ReadWriteOncePod"),
        "inline disk": inline_disk,
    },
    "devices": {
        "one device": partial(devices, 1),
        "two devices": partial(devices, 2),
        "shared device": partial(devices, 1, shared=True),
    },
    "NUMA": {"in a zone": partial(aligned, binding), "whole zone": partial(aligned, exclusive)},
    "holds": {"owner": partial(label, *next(iter(OWNED.items())))},
    **{
        form.__name__: {f"{form.__name__} {n}": partial(label, form.__name__, n) for n in "12"}
        for form in OUTSIDERS
    },
}
TRAITS = {name: trait for traits in FEATURES.values() for name, trait in traits.items()}
