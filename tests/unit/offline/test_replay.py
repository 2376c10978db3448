import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.config import load_config
from moorage.offline.manifests import Manifests
from moorage.offline.simulate.simulation import simulate
from moorage.plugin.discovery import Registry
from moorage.testing import make_node, make_pod
from tests.unit.offline.support import GPU, refusal, run, simulated, timing, workload


def replayed(*objects):
    return simulated(list(objects), "--replay")


def times(outcome):
    return {
        e["pod"].removeprefix("default/"): (e["arrivedAt"], e["boundAt"]) for e in outcome["bound"]
    }


QUEUE = [
    make_node(cpu="4"),
    make_pod("a", cpu="4", annotations=timing(runs="1h")),
    make_pod("b", cpu="2", annotations=timing(arrives="10m", runs="1h")),
]


def test_a_pod_waits_for_the_one_before_it():
    outcome = replayed(*QUEUE)
    assert times(outcome) == {"a": (0, 0), "b": (600, 3600)}
    summary = outcome["summary"]
    assert summary["seconds"] == 7200
    assert summary["utilisation"]["cpu"] == {"final": 0, "peak": 1, "mean": 0.75}
    assert summary["waitSeconds"] == {"mean": 1500, "median": 0, "p95": 3000, "max": 3000}


def test_without_the_flag_the_same_file_is_a_backlog():
    result = run("simulate", QUEUE)
    assert "1 pod bound, 1 pending" in result.stdout
    assert "only --replay" in result.stderr


def test_pods_arrive_as_they_were_created():
    stamps = {"late": "2024-05-01T12:05:00Z", "early": "2024-05-01T12:00:00Z"}
    pods = [make_pod(name, metadata={"creationTimestamp": stamp}) for name, stamp in stamps.items()]
    assert times(replayed(make_node(), *pods)) == {"early": (0, 0), "late": (300, 300)}


def test_a_job_runs_all_of_its_completions():
    job = workload("Job", pod=make_pod(annotations=timing(runs="1m")), parallelism=2, completions=5)
    assert [at for _, at in times(replayed(make_node(), job)).values()] == [0, 0, 60, 60, 120]


def test_a_pod_that_is_bound_then_evicted_is_only_preempted():
    low = make_pod("low", cpu="8", annotations=timing(runs="1h"))
    high = make_pod("high", cpu="8", priority=9, annotations=timing(arrives="1m"))
    outcome = replayed(make_node(), low, high)
    assert (list(times(outcome)), outcome["preempted"]) == (["high"], ["default/low"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"annotations": timing(runs="90")}, "'90' is not a duration"),
        ({"annotations": timing(arrives="-1s")}, "must be from 0s"),
        ({"annotations": {"scheduling.moorage.dev/run-for": "1s"}}, "Did you mean"),
        ({"annotations": timing(arrives="1s"), "priorityClassName": "x"}, "no PriorityClass"),
    ],
)
def test_bad_replays_are_refused(fields, message):
    assert message in refusal([make_node(), make_pod(**fields)], "--replay")


@pytest.mark.parametrize(
    ("sizes", "stranded"),
    [
        pytest.param([], 4, id="those on the node with no cpu left"),
        pytest.param([2, 2, 2], 5, id="and the one that is too few for the waiting pods"),
        pytest.param([6], 6, id="but no more than an oversized pod asks for"),
    ],
)
def test_stranded_gpus(sizes, stranded):
    nodes = [make_node(name, resources={GPU: 4}) for name in ("no-cpu", "one-left", "idle")]
    pods = [make_pod("hog", node="no-cpu", cpu="8")]
    pods += [make_pod(name, node="one-left", cpu="1", resources={GPU: 1}) for name in "abc"]
    pods += [
        make_pod(f"waits-{n}", cpu="1", resources={GPU: size}, nodeSelector={"model": "other"})
        for n, size in enumerate(sizes)
    ]
    gpus = simulated(nodes + pods)["summary"]["gpus"]
    assert gpus == {GPU: {"total": 12, "free": 9, "stranded": stranded}}


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 99), st.integers(1, 99)), max_size=12))
def test_every_pod_runs_and_no_node_is_ever_overcommitted(jobs):
    pods = [
        make_pod(str(n), cpu=cpu, annotations=timing(f"{arrives}s", f"{runs}s"))
        for n, (cpu, arrives, runs) in enumerate(jobs)
    ]
    outcome = replayed(make_node("a", cpu=4), make_node("b", cpu=3), *pods)
    stays = [(entry, *jobs[int(entry["pod"].split("/")[1])]) for entry in outcome["bound"]]
    assert len(stays) == len(jobs)
    for entry, _, arrives, _ in stays:
        assert entry["boundAt"] >= entry["arrivedAt"] == arrives
        beside = [
            cpu
            for other, cpu, _, runs in stays
            if other["node"] == entry["node"] and 0 <= entry["boundAt"] - other["boundAt"] < runs
        ]
        assert sum(beside) <= {"a": 4, "b": 3}[entry["node"]]


async def test_a_replay_leaves_a_jobs_manifest_as_it_was_for_the_next(tmp_path):
    job = workload("Job", pod=make_pod(cpu="1", annotations=timing(runs="1h")), completions=2)
    (tmp_path / "in.json").write_text(json.dumps([make_node(cpu="4"), job]))
    manifests = Manifests()
    manifests.read([tmp_path / "in.json"])
    before = deepcopy([manifest.obj for manifest in manifests.all()])

    outcome = await simulate(manifests, load_config(None, Registry()), replay=True)

    assert [life.ended for life in outcome.placements] == [3600, 7200]
    assert [manifest.obj for manifest in manifests.all()] == before
