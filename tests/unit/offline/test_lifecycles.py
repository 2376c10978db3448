"""What the controllers do as pods are evicted, and as objects come and go."""

import pytest

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import (
    answer,
    bound,
    make,
    owned_by,
    pending,
    refusal,
    run,
    simulated,
    timing,
    workload,
    write_config,
)

WEB = {"app": "web"}
ON_EVICTION = {"onPodConditions": [{"type": "DisruptionTarget"}]}
GANG = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "2"}


def stays(outcome, job="default/web"):
    placements = outcome["placements"]
    return [(p["boundAt"], p["endedAt"], p["end"]) for p in placements if p["job"] == job]


def replayed(*objects):
    return simulated(list(objects), "--replay")


def timed(obj, arrives=None, runs=None, leaves=None):
    leaving = {"scheduling.moorage.dev/leaves-after": leaves} if leaves else {}
    return obj | {"metadata": obj["metadata"] | {"annotations": timing(arrives, runs) | leaving}}


def intruder(at):
    return make_pod(f"at-{at}", cpu="8", priority=9, annotations=timing(f"{at}s", "1s"))


def job(**spec):
    return workload("Job", pod=make_pod(cpu="1", annotations=timing(runs="1h")), **spec)


def running(name, owner, node="n1", cpu="1", **fields):
    return make_pod(name, node=node, cpu=cpu, labels=WEB, metadata=owned_by(*owner), **fields)


def test_a_job_starts_over_after_a_pause_that_doubles():
    outcome = replayed(make_node(), job(), intruder(100), intruder(200))
    assert stays(outcome) == [
        (0, 100, "preempted"),
        (110, 200, "preempted"),
        (220, 3820, "finished"),
    ]


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"backoffLimit": 0}, "BackoffLimitExceeded"),
        ({"backoffLimit": 1}, None),
        ({"activeDeadlineSeconds": 3650}, "DeadlineExceeded"),
        ({"backoffLimit": 0, "rule": {"action": "Ignore", **ON_EVICTION}}, None),
        ({"rule": {"action": "FailJob", **ON_EVICTION}}, "PodFailurePolicy"),
        ({"rule": {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}}, None),
        (
            {"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 0},
            "FailedIndexes",
        ),
    ],
)
def test_a_job_that_fails_is_reported(spec, reason):
    spec = dict(spec)
    if rule := spec.pop("rule", None):
        spec["podFailurePolicy"] = {"rules": [rule]}
    objects = [make_node(), job(**spec), intruder(100)]
    (web,) = [one for one in replayed(*objects)["jobs"] if one["job"] == "default/web"]
    assert web["state"] == ("failed" if reason else "finished")
    assert not reason or reason in run("simulate", objects, "--replay").stdout


def test_a_job_whose_pods_always_overrun_does_not_replay_for_ever():
    pod = make_pod(activeDeadlineSeconds=1)
    result = run(
        "simulate", [make_node(), workload("Job", pod=pod, backoffLimit=10**9)], "--replay"
    )
    assert "is given up" in result.stderr


def test_an_evicted_gang_comes_back_whole(tmp_path):
    plugins = {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}
    config = write_config(tmp_path / "gang.yaml", {"plugins": plugins})
    pod = make_pod(cpu="8", annotations=timing(runs="1h") | GANG)
    gang = workload("Job", pod=pod, completionMode="Indexed", completions=2, parallelism=2)
    objects = [make_node("a"), make_node("b"), gang, intruder(100)]
    outcome = simulated(objects, "--replay", "--config", config)
    assert stays(outcome) == [(0, 100, "preempted")] * 2 + [(120, 3720, "finished")] * 2


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"])
def test_a_server_is_replaced_in_a_replay_only(kind):
    objects = [make_node(), workload(kind), intruder(100)]
    assert stays(replayed(*objects)) == [(0, 100, "preempted"), (101, None, None)]
    owner = ("ReplicaSet", "web-1") if kind == "Deployment" else (kind, "web")
    backlog = simulated([*objects, running("web-0", owner)])
    assert (backlog["preempted"], backlog["pending"]) == (["default/web-0"], [])


@pytest.mark.parametrize("times", [{"runs": "10m"}, {"leaves": "10m"}])
def test_the_pods_of_a_node_that_fails_go_to_one_that_comes(times):
    nodes = [timed(make_node("old"), **times), timed(make_node("new"), arrives="20m")]
    daemons = workload("DaemonSet", "agent")
    outcome = replayed(*nodes, job(), daemons)
    assert stays(outcome) == [(0, 600, "lost"), (1200, 4800, "finished")]
    assert stays(outcome, "default/agent") == [(0, 600, "lost"), (1200, None, None)]


def test_nothing_finishes_on_a_node_that_has_gone():
    pinned = workload("Job", pod=make_pod(node="n1", annotations=timing(runs="1h")))
    outcome = replayed(timed(make_node(), leaves="1m"), pinned)
    assert [end for _, _, end in stays(outcome)] == ["lost", None]


def test_a_pod_that_is_left_pending_says_why_as_of_the_end():
    busy = make_pod("busy", cpu="4", memory="30Gi", annotations=timing(runs="1h"))
    outcome = replayed(make_node(memory="32Gi"), busy, make_pod("huge", cpu="99", memory="8Gi"))
    assert "memory" not in pending(outcome)["huge"]


def test_a_workload_takes_times_on_itself():
    assert stays(replayed(make_node(), timed(workload("Job"), "1h", "1m"))) == [
        (3600, 3660, "finished")
    ]
    assert stays(replayed(make_node(), timed(workload("Deployment"), "1h", leaves="2h"))) == [
        (3600, 7200, "finished")
    ]
    assert "leaves before" in refusal([timed(make_node(), "2h", leaves="1h")], "--replay")


def test_a_reservation_holds_room_only_while_it_is_there(tmp_path):
    plugins = {"multiPoint": {"enabled": [{"name": "Reservation"}]}}
    config = write_config(tmp_path / "holds.yaml", {"plugins": plugins})
    task = {"name": "w", "replicas": 1, "template": {"spec": make_pod(cpu="8")["spec"]}}
    spec = {"owners": [{"labelSelector": {"matchLabels": WEB}}], "tasks": [task]}
    held = timed(make("scheduling.moorage.dev/v1alpha1", "Reservation", "r", spec=spec), "1h", "1h")
    pods = [make_pod(at, cpu="8", annotations=timing(at, "1m")) for at in ("1m", "90m")]
    outcome = simulated([make_node(), held, *pods], "--replay", "--config", config)
    assert [p["boundAt"] for p in outcome["placements"]] == [60, 7200]


@pytest.mark.parametrize(
    ("obj", "note"),
    [
        (make_pod(labels=timing(runs="1h")), "runs-for as a label"),
        (workload("Job") | {"metadata": {"name": "j", "annotations": GANG}}, "only on a pod"),
        (timed(make_node("late"), "1h"), "only --replay"),
        (make("batch.volcano.sh/v1alpha1", "Job", "j"), "no pods here"),
        (make("batch/v1", "CronJob", "j"), "1 CronJob.batch"),
        (make("ray.io/v1", "RayCluster", "r", spec=workload("Job")), "1 RayCluster.ray.io;"),
    ],
)
def test_what_has_no_effect_gets_a_note(obj, note):
    assert note in run("simulate", [make_node(), obj]).stderr


def rollout(kind, cpu, node_cpu, **spec):
    owner = ("ReplicaSet", "web-1") if kind == "Deployment" else (kind, "web")
    old = [running(f"web-{n}", owner, cpu="2") for n in range(2)]
    new = workload(kind, pod=make_pod(cpu=cpu), replicas=2, **spec)
    return [make_node(cpu=node_cpu), *old, new]


@pytest.mark.parametrize(
    ("objects", "placed", "stuck"),
    [
        pytest.param(rollout("Deployment", "2000m", "4"), 0, 0, id="unchanged"),
        pytest.param(rollout("Deployment", "1", "5"), 2, 0, id="with room to surge"),
        pytest.param(rollout("Deployment", "1", "4"), 0, 1, id="with none"),
        pytest.param(rollout("Deployment", "1", "4", paused=True), 0, 0, id="paused"),
        pytest.param(
            rollout("Deployment", "1", "4", strategy={"type": "Recreate"}), 2, 0, id="recreated"
        ),
        pytest.param(rollout("StatefulSet", "1", "4"), 2, 0, id="one by one"),
        pytest.param(rollout("StatefulSet", "3", "4"), 0, 1, id="until one does not fit"),
    ],
)
def test_a_changed_template_is_rolled_out(objects, placed, stuck):
    outcome = simulated(objects)
    assert (len(bound(outcome)), len(pending(outcome))) == (placed, stuck)
    assert ("rollout" in run("explain", objects).stderr) == bool(placed or stuck)


@pytest.mark.parametrize(("surge", "placed"), [(0, 2), (1, 0)])
def test_a_daemon_set_rolls_node_by_node(surge, placed):
    nodes = [make_node(name, cpu="2") for name in "ab"]
    old = [running(f"old-{name}", ("DaemonSet", "web"), name) for name in "ab"]
    limits = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 1 - surge}}
    new = workload("DaemonSet", pod=make_pod(cpu="2"), updateStrategy=limits)
    outcome = simulated([*nodes, *old, new])
    assert (len(bound(outcome)), len(pending(outcome))) == (placed, surge)


def test_a_dump_whose_pods_a_webhook_changed_is_left_be():
    *rest, dumped = rollout("StatefulSet", "1", "4")
    dumped["metadata"]["resourceVersion"] = "7"
    result = run("simulate", [*rest, dumped])
    assert "0 pods bound, 0 pending" in result.stdout
    assert "is not rolled out" in result.stderr


@pytest.mark.parametrize(
    ("limit", "victim"),
    [
        ({"minAvailable": 1}, "web-0"),
        ({"minAvailable": 2}, "database"),
        ({"minAvailable": "51%"}, "database"),
        ({"maxUnavailable": "1%"}, "web-0"),
    ],
)
def test_a_budget_gets_its_status(limit, victim):
    check_victim(limit, {}, victim)


ZEROS = dict.fromkeys(["disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"], 0)


@pytest.mark.parametrize(
    ("status", "victim"),
    [
        ({"disruptionsAllowed": 0}, "database"),
        (ZEROS | {"currentHealthy": 2, "expectedPods": 2}, "database"),
        pytest.param(ZEROS, "web-0", id="as kubectl create --dry-run prints it"),
    ],
)
def test_a_status_that_a_user_wrote_stands(status, victim):
    check_victim({"minAvailable": 1}, status, victim)


def check_victim(limit, status, victim):
    spec = {"selector": {"matchLabels": WEB}, **limit}
    objects = [
        *(make_node(name, cpu="4") for name in ("n1", "n2")),
        make("policy/v1", "PodDisruptionBudget", "web", spec=spec, status=status),
        *(running(f"web-{n}", ("ReplicaSet", "web"), cpu="2") for n in range(2)),
        make_pod("database", node="n2", cpu="4", priority=5),
        make_pod("urgent", cpu="2", priority=9),
    ]
    assert simulated(objects)["preempted"] == [f"default/{victim}"]
    assert answer("explain", objects)["pods"][0]["preemption"]["victims"] == [f"default/{victim}"]
