"""How long small pods wait on a real API server while something dear is being scheduled."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from moorage.testing import ControlPlane, Live, make_node, make_pod
from tests.benchmarks.cliffs import crowds
from tests.benchmarks.cliffs.measuring import Cliff, Step
from tests.benchmarks.cliffs.parts import URGENT, machines

PODS, PER_SECOND = 100, 2
SLOW = Path(__file__).with_name("slow_plugin.py")
GANG_RBAC = Path(__file__).parents[2] / "plugins/gang/deploy/rbac.yaml"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/moorage"
# The workloads fill their nodes, so the small pods have one to themselves.
SPARE = {"key": "spare", "effect": "NoSchedule"}


def slow_plugin(nodes):
    """200 urgent pods that each take a second, and fail."""
    pods = [make_pod(f"slow{i}", priority=URGENT, labels={"slow": "yes"}) for i in range(200)]
    return Cliff(machines(nodes // 5), [Step(pods)], binds=0, plugins=("Slow",))


WORKLOADS = {
    f"beside-{workload.__name__.replace('_', '-')}": workload
    for workload in (crowds.exclusive, crowds.gang_budgets, crowds.hopeless, slow_plugin)
}


def measure(name, nodes):
    """With the default Lease. The workload's pending pods and steps come among the small pods."""
    cliff = WORKLOADS[name](nodes)
    pending = [obj for obj in cliff.cluster if _is_pending(obj)]
    standing = [obj for obj in cliff.cluster if not _is_pending(obj)]
    with ControlPlane() as plane, closing(Live(plane)) as live, ThreadPoolExecutor(PODS) as pool:
        live.create(make_node("spare", pods=2 * PODS, taints=[SPARE]))
        _create(live, standing)
        enabled = [{"name": plugin} for plugin in cliff.plugins]
        profile = {"plugins": {"multiPoint": {"enabled": enabled}}}
        flags = [f"--plugin={SLOW}"] if "Slow" in cliff.plugins else []
        config = {"leaderElection": {}, "profiles": [profile]}
        process = live.start_moorage(config, *flags, rbac=[GANG_RBAC])
        live.until(lambda: "Scheduling for" in process.log(), timeout=600)
        holder = plane.call("GET", LEASE)["spec"]["holderIdentity"]

        waits = [pool.submit(_wait_of_small_pod, live, number) for number in range(PODS)]
        for step in (Step(pending), *cliff.steps):
            time.sleep(3)
            _create(live, step.come)
            for obj in step.go:
                live.delete(obj)
        waits = [wait.result() for wait in waits]

        process.check()
        assert plane.call("GET", LEASE)["spec"]["holderIdentity"] == holder
        bound = [obj for step in cliff.steps for obj in step.come if live.node_of(obj)]
        assert len(bound) == cliff.binds, f"{len(bound)} pods were bound, not {cliff.binds}"
    percentiles = statistics.quantiles(waits, n=100, method="inclusive")
    return {"p50 s": percentiles[49], "p99 s": percentiles[98], "longest s": max(waits)}


def _is_pending(obj):
    return obj["kind"] == "Pod" and "nodeName" not in obj["spec"]


def _create(live, objects):
    """No kubelet is there to end a victim's grace period, and a pod's phase would cost a write."""
    by_priority = {}
    for obj in objects:
        if obj["kind"] == "Pod":
            obj = obj | {"spec": obj["spec"] | {"terminationGracePeriodSeconds": 0}, "status": {}}
        by_priority.setdefault(obj["spec"].get("priority"), []).append(obj)
    with ThreadPoolExecutor(8) as pool:
        for first, *rest in by_priority.values():
            live.create(first)  # Alone, as it may bring a PriorityClass.
            list(pool.map(live.create, rest))


def _wait_of_small_pod(live, number):
    time.sleep(number / PER_SECOND)
    began = time.monotonic()
    pod = make_pod(f"bystander{number}", cpu="10m", tolerations=[SPARE])
    live.wait_bound(*live.create(pod))
    return time.monotonic() - began
