"""Preemption among many pods, and many pods that wait. The larger ones have fewer nodes."""

from moorage.testing import make_pod
from plugins.builtin.tests.volumes.builders import make
from tests.benchmarks.cliffs.measuring import Cliff, Step, arrivals
from tests.benchmarks.cliffs.parts import GPU, RACK, URGENT, machines, one_of, pod_rule, resident
from tests.benchmarks.workloads import HOST, ZONE, gang_of, hard_spread

WHOLE_NODE = {"cpu": 8, "resources": {GPU: 8}}


def _packed(nodes, pods_each, apps=400):
    """Nodes without a spare CPU."""
    return machines(nodes, cpu=pods_each) + [
        resident(f"low{i}", i % nodes, cpu=1, labels={"app": f"app{i // nodes + i % apps}"})
        for i in range(nodes * pods_each)
    ]


def _budgets(count, allowed):
    return [
        make(
            "PodDisruptionBudget",
            f"app{i}",
            "policy/v1",
            {"namespace": "default"},
            spec={"selector": {"matchLabels": {"app": f"app{i}"}}, "maxUnavailable": allowed},
            status={"disruptionsAllowed": allowed},
        )
        for i in range(count)
    ]


def _gang(name, size, **fields):
    fields |= {"annotations": gang_of(name, size), "labels": {"gang": name}}
    return [make_pod(f"{name}-{i}", **fields) for i in range(size)]


def _preempting(cluster, **fields):
    return Cliff(cluster, [Step([make_pod(priority=URGENT, **fields)], seconds=60)], binds=1)


def reservation(replicas, **spec):
    spec |= {
        "tasks": [{"replicas": replicas, "template": {"spec": make_pod(**WHOLE_NODE)["spec"]}}],
        "owners": [{"labelSelector": {"matchLabels": {"owner": "yes"}}}],
    }
    api = "scheduling.moorage.dev/v1alpha1"
    return make("Reservation", "held", api, {"namespace": "default"}, spec=spec)


def exclusive(nodes):
    """A pod preempts where half the nodes each belong to a job that repels all other jobs."""

    def of_job(name):
        rivals = [one_of("job", operator="Exists"), one_of("job", name, operator="NotIn")]
        shun = pod_rule("podAntiAffinity", HOST, [{"matchExpressions": rivals}])
        return {"affinity": shun, "labels": {"job": name}}

    nodes //= 5
    pods = [
        resident(f"low{at}-{i}", at, cpu=1, **(of_job(f"job{at}") if at % 2 else {}))
        for at in range(nodes)
        for i in range(16)
    ]
    return _preempting(machines(nodes, cpu=16) + pods, cpu=1, **of_job("urgent"))


def dense(nodes):
    """A pod that spreads and shuns its kind preempts on nodes of 100 pods, against every budget."""
    own = {"matchLabels": {"app": "web"}}
    return _preempting(
        _packed(nodes // 10, 100, apps=100) + _budgets(200, allowed=0),
        cpu=2,
        labels=own["matchLabels"],
        affinity=pod_rule("podAntiAffinity", HOST, [own]),
        topologySpreadConstraints=[hard_spread(key, own) for key in (ZONE, HOST)],
    )


def wide(nodes):
    """A pod with 300 anti-affinity terms preempts."""
    selectors = [{"matchLabels": {"app": f"absent{i}"}} for i in range(300)]
    shun = pod_rule("podAntiAffinity", HOST, selectors)
    return _preempting(_packed(nodes * 2 // 5, 16), cpu=1, affinity=shun)


def gang_budgets(nodes):
    """A gang of eight preempts among 500 disruption budgets."""
    cluster = _packed(nodes // 5, 30, apps=470) + _budgets(500, allowed=1000)
    step = Step(_gang("urgent", 8, cpu=4, priority=URGENT), seconds=60)
    return Cliff(cluster, [step], binds=8, plugins=("Coscheduling",))


def gang_rack(nodes):
    """An urgent gang must share a rack, and is too large for any."""
    together = pod_rule("podAffinity", RACK, [{"matchLabels": {"gang": "urgent"}}])
    step = Step(_gang("urgent", 200, cpu=4, priority=URGENT, affinity=together))
    return Cliff(_packed(nodes // 5, 30), [step], binds=0, plugins=("Coscheduling",))


def gangs_waiting(nodes):
    """Each end of a pod without GPUs, while 50 gangs are one GPU node short."""
    cluster = machines(nodes // 5, resources={GPU: 8})
    cluster += [resident(f"busy{i}", i, **WHOLE_NODE) for i in range(15, nodes // 5)]
    cluster += [pod for i in range(50) for pod in _gang(f"gang{i}", 16, **WHOLE_NODE)]
    brief = [resident(f"brief{i}", i % 15, cpu=1) for i in range(30)]
    steps = [Step(go=[pod], seconds=1) for pod in brief]
    return Cliff(cluster + brief, steps, 0, len(steps), Step(seconds=30), ("Coscheduling",))


def hopeless(nodes):
    """Each end of a small pod, while 100 urgent pods wait that no eviction would make fit."""
    nodes //= 5
    cluster = machines(nodes)
    cluster += [resident(f"fixed{i}", i, cpu=32, priority=2 * URGENT) for i in range(nodes)]
    cluster += [make_pod(f"large{i}", cpu=48, priority=URGENT) for i in range(100)]
    small = [resident(f"small{i}", i % nodes, cpu="500m") for i in range(20 * nodes)]
    steps = [Step(go=[pod], seconds=11) for pod in small[:5]]
    return Cliff(cluster + small, steps, 0, len(steps), Step(seconds=15))


def repelled(nodes):
    """Each unrelated pod that comes and goes, while anti-affinity keeps thousands pending."""
    daemon = {"app": "daemon"}
    shun = pod_rule("podAntiAffinity", HOST, [{"matchLabels": daemon}])
    cluster = machines(nodes // 10)
    cluster += [resident(f"daemon{i}", i, labels=daemon) for i in range(nodes // 10)]
    cluster += [make_pod(f"waiting{i}", affinity=shun) for i in range(nodes * 3 // 5)]
    visitors = [resident(f"visitor{i}", 0, cpu="10m") for i in range(100)]
    steps = [step for pod in visitors for step in (Step([pod]), Step(go=[pod]))]
    return Cliff(cluster, steps, binds=0, per=len(visitors))


def nominees(nodes):
    """Each plain pod, while most nodes keep room for another scheduler's nominee."""
    theirs = {"cpu": 8, "priority": URGENT, "schedulerName": "other"}
    nominated = [
        make_pod(f"nominee{i}", status={"nominatedNodeName": f"n{i}"}, **theirs)
        for i in range(nodes * 3 // 5)
    ]
    return arrivals(machines(nodes) + nominated, [make_pod(f"p{i}", cpu=1) for i in range(200)])


def hold_too_large(nodes):
    """Each replica of a Reservation that is one node short."""
    nodes = nodes * 3 // 10
    cluster, step = machines(nodes, resources={GPU: 8}), Step([reservation(nodes + 1)])
    return Cliff(cluster, [step], binds=0, per=nodes + 1, plugins=("Reservation",))


def hold_owners(nodes):
    """Each owner that takes one of the holds of a Reservation that fills the cluster."""
    nodes = nodes * 3 // 10
    cluster = [*machines(nodes, resources={GPU: 8}), reservation(nodes)]
    owners = [make_pod(f"p{i}", labels={"owner": "yes"}, **WHOLE_NODE) for i in range(nodes // 8)]
    steps, count = [Step(owners, seconds=10)], len(owners)
    return Cliff(cluster, steps, count, count, Step(seconds=10), ("Reservation",))


WORKLOADS = (
    *(exclusive, dense, wide, gang_budgets, gang_rack),
    *(gangs_waiting, hopeless, repelled, nominees, hold_too_large, hold_owners),
)
