"""The clusters that are raced, and a check of the placements that owes nothing to the scheduler."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from moorage import parse_resources
from moorage.testing import make_node, make_pod

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ROOM = {"cpu": "32", "memory": "128Gi", "pods": "110"}
RULES = ("basic", "spread", "antiaffinity", "affinity", "pool")


@dataclass
class Workload:
    """`objects` are created first, then `pods`, which are pending.

    `changes` gives the requests to make during a race, each as a method, a path and a body.
    """

    objects: list
    pods: list = field(default_factory=list)
    changes: Callable = tuple


def nodes(count):
    return [
        make_node(f"n{i}", **ROOM, labels={ZONE: f"z{i % 3}", "pool": f"p{i % 10}"})
        for i in range(count)
    ]


def hard_spread(key, selector, skew=1):
    hard = {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}
    return hard | {"topologyKey": key, "labelSelector": selector}


def gang_of(name, size):
    """The annotations of a member."""
    member = {"gang": name, "gang-min-members": str(size)}
    return {f"scheduling.moorage.dev/{key}": value for key, value in member.items()}


def pod(name, rule="basic", app="web", cpu="100m", memory="500Mi", pool=0, **fields):
    mine = {"matchLabels": {"app": app}}
    if rule == "spread":
        fields["topologySpreadConstraints"] = [hard_spread(ZONE, mine)]
    elif rule in ("affinity", "antiaffinity"):
        side, key = ("podAffinity", ZONE) if rule == "affinity" else ("podAntiAffinity", HOST)
        fields["affinity"] = {side: {REQUIRED: [{"topologyKey": key, "labelSelector": mine}]}}
    elif rule == "pool":
        fields["nodeSelector"] = {"pool": f"p{pool}"}
    return make_pod(name, cpu=cpu, memory=memory, labels={"app": app, "rule": rule}, **fields)


def backlog(name, node_count, pod_count, seed):
    """One rule for all pods; or `unique`, each with its own size; or `mixed`, 200 apps."""
    random = Random(seed)

    def one(i):
        if name == "unique":
            cpu, memory = random.randrange(50, 4000), random.randrange(64, 16000)
            return pod(f"p{i}", cpu=f"{cpu}m", memory=f"{memory}Mi")
        if name == "mixed":
            n = random.randrange(200)
            size = f"{100 + 10 * n}m", f"{256 + 32 * n}Mi"
            return pod(f"p{i}", RULES[n % 5], f"app{n}", *size, pool=i % 10)
        return pod(f"p{i}", name)

    return Workload(nodes(node_count), [one(i) for i in range(pod_count)])


def deployments(node_count, pod_count, seed):
    """The pods of 50 ReplicaSets, which the default profile spreads over nodes and zones."""
    random, sets = Random(seed), []
    for n in range(50):
        template = pod("", app=f"app{n}")
        labels = template["metadata"]["labels"]
        spec = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": template["spec"]},
        }
        metadata = {"name": f"app{n}", "namespace": "default"}
        sets.append(
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}
        )

    def one(i):
        app = f"app{random.randrange(50)}"
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app}
        return pod(f"p{i}", app=app, metadata={"ownerReferences": [owner | {"controller": True}]})

    return Workload(nodes(node_count) + sets, [one(i) for i in range(pod_count)])


def preemption(node_count, pod_count):
    """Four pods fill each node, and each urgent pod needs the room of three."""
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 100}
    low = [
        pod(f"low{i}", cpu=8, node=f"n{i // 4}", terminationGracePeriodSeconds=0)
        for i in range(4 * node_count)
    ]
    pods = [pod(f"p{i}", cpu=24, priorityClassName="urgent") for i in range(pod_count)]
    return Workload([urgent | {"metadata": {"name": "urgent"}}, *nodes(node_count), *low], pods)


def gang(node_count, pod_count):
    """The lone pod goes first, so that the time in which the gang assembles is counted."""
    annotations = gang_of("all", pod_count)
    lone = pod("first", priorityClassName="system-cluster-critical")
    members = [pod(f"p{i}", annotations=annotations) for i in range(pod_count)]
    return Workload(nodes(node_count), [lone, *members])


def numa(node_count, pod_count):
    """Guaranteed pods, on nodes that have two zones and insist on one."""
    half = {"cpu": "16", "memory": "64Gi"}
    sizes = ("capacity", "allocatable", "available")
    resources = [{"name": name, **dict.fromkeys(sizes, amount)} for name, amount in half.items()]
    reports = [
        {
            "apiVersion": "topology.node.k8s.io/v1alpha2",
            "kind": "NodeResourceTopology",
            "metadata": {"name": f"n{i}"},
            "attributes": [{"name": "topologyManagerPolicy", "value": "single-numa-node"}],
            "zones": [
                {"name": f"node-{z}", "type": "Node", "resources": resources} for z in (0, 1)
            ],
        }
        for i in range(node_count)
    ]
    guaranteed = {"cpu": "2", "memory": "1Gi"}
    pods = [pod(f"p{i}", resources=guaranteed) for i in range(pod_count)]
    return Workload(nodes(node_count) + reports, pods)


def violations(pods):
    found, used, apps = [], defaultdict(Counter), defaultdict(list)
    for each in pods:
        spec, labels = each["spec"], each["metadata"]["labels"]
        at = int(spec["nodeName"][1:])
        used[at].update(pods=1)
        for container in spec["containers"]:
            used[at].update(parse_resources(container["resources"]["requests"]))
        apps[labels["rule"], labels["app"]].append(at)
        if spec.get("nodeSelector", {}).get("pool", f"p{at % 10}") != f"p{at % 10}":
            found.append(f"{each['metadata']['name']} is outside its pool")
    room = Counter(parse_resources(ROOM))
    found += [f"n{at} is overcommitted" for at, amounts in used.items() if amounts - room]
    for (rule, app), places in apps.items():
        zones = [sum(at % 3 == zone for at in places) for zone in range(3)]
        broken = {
            "spread": max(zones) - min(zones) > 1,
            "antiaffinity": len(set(places)) < len(places),
            "affinity": max(zones) < len(places),
        }
        if broken.get(rule):
            found.append(f"{app} breaks its {rule} rule")
    return found
