import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import (
    GPU,
    make,
    owned_by,
    run,
    simulated,
    timing,
    workload,
    write_config,
)

NODE = make_node("n", resources={GPU: 8})


def pod(name, gpus, arrives=None, runs=None, **fields):
    return make_pod(name, resources={GPU: gpus}, annotations=timing(arrives, runs), **fields)


def replayed(*objects):
    outcome = simulated(list(objects), "--replay")
    return {job["job"].split("/")[1]: job for job in outcome["jobs"]}, outcome["summary"]


def fared(job):
    return job["state"], job["waitSeconds"], job["delaySeconds"]


def enabling(folder, plugin):
    profile = {
        "schedulerName": "moorage",
        "plugins": {"multiPoint": {"enabled": [{"name": plugin}]}},
    }
    return write_config(folder / "c.yaml", profile)


def test_placements_has_every_stay_in_order():
    low = make_pod("low", cpu="8", annotations=timing(runs="1h"))
    high = make_pod("high", cpu="8", priority=9, annotations=timing("1m", "1m"))
    late = make_pod("late", annotations=timing("1h"))
    stays = simulated([make_node("n"), low, high, late], "--replay")["placements"]
    assert list(stays[0]) == ["pod", "job", "node", "boundAt", "endedAt", "end"]
    assert [tuple(stay.values()) for stay in stays] == [
        ("default/low", "default/low", "n", 0, 60, "preempted"),
        ("default/high", "default/high", "n", 60, 120, "finished"),
        ("default/late", "default/late", "n", 3600, None, None),
    ]


def test_a_job_is_the_topmost_owner_else_the_group_else_the_pod(tmp_path):
    config = enabling(tmp_path, "Coscheduling")
    gang = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "1"}
    objects = [
        make_node("n"),
        make_pod("given", node="n"),
        workload("Deployment", "web"),
        workload("Job", "train", make_pod(annotations=gang)),
        make_pod("member", annotations=gang),
        make_pod("head", metadata=owned_by("RayCluster", "rays")),
        make("ray.io/v1", "RayCluster", "rays", owned_by("RayJob", "tune")),
    ]
    stays = simulated(objects, "--config", config)["placements"]
    names = "given", "web", "train", "g", "tune"
    assert {s["job"] for s in stays} == {f"default/{n}" for n in names}


def test_gangs_that_no_plugin_reads_are_noted():
    gang = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "1"}
    result = run("simulate", [NODE, make_pod(annotations=gang)])
    assert "without Coscheduling, gangs' pods started one by one: default/pod" in result.stderr


def test_waits_are_by_job_namespace_and_size():
    small = workload("Job", "small", pod("", 1, runs="1h"), parallelism=8, completions=8)
    jobs, summary = replayed(NODE, small, pod("large", 6, "10m", "1h", namespace="b"))
    assert (jobs["small"]["pods"], jobs["small"]["size"]) == (8, 8)
    assert fared(jobs["large"]) == ("finished", 3000, 3000)
    assert summary["jobs"]["waitSeconds"]["mean"] == 1500
    teams = {name: team["waitSeconds"]["max"] for name, team in summary["byNamespace"].items()}
    assert teams == {"b": 3000, "default": 0}
    assert [(size["upTo"], size["count"]) for size in summary["bySize"]] == [(8, 2)]
    assert summary["queue"]["jobs"] == {"final": 0, "peak": 1, "mean": 0.417}


@pytest.mark.parametrize(("gpus", "wait", "delay"), [(4, 0, 0), (8, 240, 120)])
def test_a_job_in_waves_is_delayed_only_by_what_it_lacked(gpus, wait, delay):
    job = workload("Job", "j", pod("", gpus, runs="1m"), parallelism=2, completions=5)
    assert fared(replayed(NODE, job)[0]["j"]) == ("finished", wait, delay)


def test_gaps_between_an_owners_pods_are_no_delay():
    owner = owned_by("Workflow", "flow")
    steps = [pod(f"s{n}", 1, f"{n}h", "1m", metadata=owner) for n in range(3)]
    assert fared(replayed(NODE, *steps)[0]["flow"]) == ("finished", 0, 0)


def test_a_job_that_never_starts_or_is_dropped_ranks_last():
    pods = [pod("huge", 9), pod("low", 8, runs="10h"), pod("high", 1, "1h", "1h", priority=9)]
    jobs, summary = replayed(NODE, *pods)
    assert fared(jobs["huge"]) == ("waiting", None, None)
    assert fared(jobs["low"]) == ("dropped", None, None)
    unknown = dict.fromkeys(["mean", "median", "p95", "max"])
    assert summary["jobs"]["waitSeconds"] == unknown | {"never": 2, "meanOfRest": 0}
    assert summary["jobs"]["lostWork"] == {"preempted": 8 * 3600, "nodeLost": 0, "stopped": 0}
    assert summary["jobs"]["usefulWork"] == 3600


def test_jobs_that_ran_from_the_start_do_not_dilute_the_waits():
    running = [pod(f"old{n}", 1, runs="1h", node="n") for n in range(8)]
    total = replayed(NODE, *running, pod("new", 1))[1]["jobs"]
    assert (total["count"], total["waitSeconds"]["median"]) == (1, 3600)


@pytest.mark.parametrize(("policy", "lost"), [("Never", 8 * 7200), ("Always", 0)])
def test_work_from_before_the_start_is_lost_too_unless_by_a_server(policy, lost):
    old = pod("old", 8, node="n", restartPolicy=policy)
    old["status"] = {"phase": "Running", "startTime": "2025-12-31T22:00:00Z"}
    summary = simulated([NODE, old, pod("high", 1, priority=9)])["summary"]
    assert summary["jobs"]["lostWork"]["preempted"] == lost


@pytest.mark.parametrize("hold_with", ["Memory", "Pod"])
def test_held_room_is_apart_from_used_room(tmp_path, hold_with):
    task = {"name": "w", "replicas": 1, "template": {"spec": pod("", 4)["spec"]}}
    spec = {"owners": [{"labelSelector": {"matchLabels": {"a": "b"}}}], "tasks": [task]}
    spec["holdWith"] = hold_with
    reservation = make("scheduling.moorage.dev/v1alpha1", "Reservation", "r", spec=spec)
    objects = [NODE, reservation, pod("balloon", 1, priority=-1), pod("work", 2)]
    outcome = simulated(objects, "--config", enabling(tmp_path, "Reservation"))
    shares = [outcome["summary"][key][GPU]["final"] for key in ("utilisation", "used", "held")]
    assert shares == [7 / 8, 2 / 8, 5 / 8]
    assert [job["job"] for job in outcome["jobs"]] == ["default/work"]


def test_a_job_that_starts_over_is_delayed_by_the_work_it_lost():
    train = workload("Job", "train", pod("", 8, runs="10h", restartPolicy="Never"))
    jobs, summary = replayed(NODE, train, pod("serve", 1, "10m", "10m", priority=9))
    again = jobs["train"]
    assert (again["state"], again["delaySeconds"]) == ("finished", 1200)
    assert (again["pods"], again["size"], again["podsPreempted"]) == (1, 8, 1)
    assert summary["jobs"]["lostWork"]["preempted"] == 8 * 600


def test_shares_are_of_the_nodes_that_were_there():
    leaves = {"scheduling.moorage.dev/leaves-after": "1h"}
    first = make_node("first", resources={GPU: 8}, annotations=leaves)
    second = make_node("second", resources={GPU: 16}, annotations=timing("2h"))
    train = workload("Job", "train", pod("", 8, runs="2h", restartPolicy="Never"))
    outcome = simulated([first, second, train], "--replay")
    stays = [(stay["node"], stay["endedAt"], stay["end"]) for stay in outcome["placements"]]
    assert stays == [("first", 3600, "lost"), ("second", 14400, "finished")]
    assert outcome["summary"]["utilisation"][GPU] == {"final": 0, "peak": 1, "mean": 24 / 40}
    assert outcome["summary"]["jobs"]["lostWork"]["nodeLost"] == 8 * 3600
    assert outcome["jobs"][0]["delaySeconds"] == 7200


def test_a_job_that_fails_is_reported_everywhere(tmp_path):
    spec = pod("", 8, runs="10h", restartPolicy="Never")
    objects = [NODE, workload("Job", "train", spec, backoffLimit=0), pod("s", 1, "1h", priority=9)]
    jobs, summary = replayed(*objects)
    assert fared(jobs["train"]) == ("failed", None, None)
    assert (summary["jobs"]["failed"], summary["jobs"]["waitSeconds"]["max"]) == (1, None)
    table = run("simulate", objects, "--replay", "--report", tmp_path / "r.html").stdout
    for text in (jobs["train"]["message"], table, (tmp_path / "r.html").read_text()):
        assert "BackoffLimitExceeded" in text
    assert "1 job failed." in table


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(
    st.lists(
        st.tuples(st.integers(1, 8), st.integers(0, 99), st.integers(1, 99), st.integers(0, 1)),
        min_size=1,
        max_size=8,
    )
)
def test_the_figures_agree_with_one_another(rows):
    objects = [
        workload(
            "Job", f"j{n}", pod("", gpus, f"{at}s", f"{runs}s", priority=priority), backoffLimit=99
        )
        for n, (gpus, at, runs, priority) in enumerate(rows)
    ]
    jobs, summary = replayed(NODE, *objects)
    total, seconds = summary["jobs"], summary["seconds"]
    work = total["usefulWork"] + sum(total["lostWork"].values())
    assert work == pytest.approx(summary["used"][GPU]["mean"] * 8 * seconds, abs=1)
    waits = sum(job["waitSeconds"] for job in jobs.values())
    assert waits == pytest.approx(summary["queue"]["jobs"]["mean"] * seconds, abs=1)
    for job, (_, at, runs, _) in zip((jobs[f"j{n}"] for n in range(len(rows))), rows, strict=True):
        assert job["delaySeconds"] == pytest.approx(job["endedAt"] - at - runs)
