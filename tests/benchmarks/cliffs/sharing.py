"""Teams that share GPUs: queues, reclaim, backfill, racks and room that is booked for later."""

from moorage import format_time
from moorage.backend.clock import VirtualClock
from moorage.testing import make_pod
from plugins.quota.tests.support import BOTH, HOUR, TOPOLOGY, quota
from tests.benchmarks.cliffs.crowds import WHOLE_NODE, reservation
from tests.benchmarks.cliffs.measuring import Cliff, Step, arrivals
from tests.benchmarks.cliffs.parts import GPU, NODES_A_RACK, RACK, machines, resident
from tests.benchmarks.workloads import gang_of

ONE_GPU = {"cpu": 1, "resources": {GPU: 1}}


def _busy(nodes, **fields):
    """Each GPU runs a pod."""
    pods = [resident(f"busy{i}", i // 8, **ONE_GPU, **fields) for i in range(8 * nodes)]
    return machines(nodes, resources={GPU: 8}) + pods


def _gang(size, level, **fields):
    notes = gang_of("train", size) | level
    return [make_pod(f"train-{i}", annotations=notes, **WHOLE_NODE, **fields) for i in range(size)]


def many_queues(nodes):
    """Each pod, while 300 teams all have pods waiting."""
    teams = [f"team{i}" for i in range(300)]
    cluster = machines(nodes, resources={GPU: 8}) + [quota(team, {GPU: 2}) for team in teams]
    pods = [make_pod(f"p{i}", namespace=teams[i % 300], **ONE_GPU) for i in range(1200)]
    return arrivals(cluster, pods, *BOTH)


def reclaim_rack(nodes):
    """A gang takes a rack back from a team that has borrowed every GPU."""
    queues = [quota("default", {GPU: 8}), quota("owner", {GPU: 8 * NODES_A_RACK})]
    step = Step(_gang(NODES_A_RACK, {TOPOLOGY: RACK}, namespace="owner"), seconds=60)
    return Cliff(_busy(nodes // 5) + queues, [step], binds=NODES_A_RACK, plugins=BOTH)


def backfill(nodes):
    """Each pod that ends and is replaced, while a gang gathers a rack."""
    cluster = _busy(nodes // 5, activeDeadlineSeconds=9 * HOUR)
    steps = [
        Step([make_pod(f"p{i}", activeDeadlineSeconds=HOUR, **ONE_GPU)], [ended], seconds=1)
        for i, ended in enumerate(cluster[-1 : -len(cluster) // 2 : -37])
    ]
    waiting = Step(_gang(NODES_A_RACK, {TOPOLOGY: RACK}), seconds=600)
    return Cliff(cluster, steps, len(steps), len(steps), waiting, BOTH)


def gang_topology(nodes):
    """Each member of a gang that prefers as few racks as it can have."""
    members = _gang(nodes // 10, {TOPOLOGY.replace("required", "preferred"): RACK})
    cluster, count = machines(nodes, resources={GPU: 8}), len(members)
    return Cliff(cluster, [Step(members)], count, count, plugins=("Coscheduling",))


def hold_timed(nodes):
    """Each replica of a Reservation that starts once the pods that fill the cluster have ended."""
    nodes //= 5
    start = format_time(VirtualClock().now() + 2 * HOUR)
    step = Step([reservation(nodes, startTime=start)], seconds=10)
    cluster = _busy(nodes, activeDeadlineSeconds=HOUR)
    return Cliff(cluster, [step], binds=0, per=nodes, plugins=("Reservation",))


WORKLOADS = many_queues, reclaim_rack, backfill, gang_topology, hold_timed
