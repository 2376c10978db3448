from moorage.testing import make_node, make_pod
from tests.unit.offline.support import simulated, timing, workload, write_config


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
    plugins = {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}
    config = write_config(tmp_path / "c.yaml", {"schedulerName": "moorage", "plugins": plugins})
    gang = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "1"}
    objects = [
        make_node("n"),
        make_pod("given", node="n"),
        workload("Deployment", "web"),
        workload("Job", "train", make_pod(annotations=gang)),
        make_pod("member", annotations=gang),
    ]
    stays = simulated(objects, "--config", config)["placements"]
    assert {s["job"] for s in stays} == {f"default/{n}" for n in ("given", "web", "train", "g")}
