"""A plugin that hangs on one pod."""

import shlex

from moorage.testing import make_node, make_pod
from tests.e2e.rig import PROBE
from tests.e2e.test_failover import QUICK, start_standby
from tests.unit.engine.test_stalls import GANG, replica

HANGS = {"block-seconds": "1000"}
STALLED = "scheduling.moorage.dev/Stalled"


def message_of(live, pod, condition):
    conditions = live.get(pod)["status"].get("conditions", ())
    return next((each["message"] for each in conditions if each["type"] == condition), None)


def test_the_next_leader_does_not_die_of_the_same_pod_or_its_replicas(rig, live):
    live.create(make_node())
    leader = rig.start_leading("--stall-timeout=2", leaderElection=QUICK)
    standby = start_standby(rig, QUICK, direct=True)

    pods = live.create(*(replica(f"bad-{i}", labels=HANGS) for i in range(3)))
    assert leader.wait() == 1
    live.create(make_pod("web"))

    rig.assert_recovered(standby, pending=3)
    for pod in pods:
        message = live.until(lambda pod=pod: message_of(live, pod, "PodScheduled"))
        assert "stuck in plugin Probe (pre_filter) on pod default/bad-0" in message

    for pod in pods:
        live.patch(pod, {"metadata": {"labels": {"block-seconds": None}}})
    live.kubectl(*shlex.split(message.partition("kubectl")[2]))
    rig.assert_recovered(standby)


def test_a_hang_in_a_groups_search_with_no_election_and_in_a_dry_run(live, tmp_path):
    mate, bad = make_pod("a", annotations=GANG), make_pod("b", annotations=GANG, labels=HANGS)
    live.create(make_node(), mate, bad)
    enabled = [{"name": "Probe"}, {"name": "Coscheduling"}]
    config = {"profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}]}

    def start(*flags):
        flags = (f"--plugin={PROBE}", "--no-leader-elect", "--stall-timeout=2", *flags)
        return live.start_moorage(config, *flags, env={"PROBE_REPORT": str(tmp_path / "report")})

    dry = start("--dry-run")
    live.until(lambda: "Stuck for" in dry.log())
    first = start()
    assert message_of(live, bad, STALLED) is None
    assert "plugin Probe" in live.until(lambda: message_of(live, bad, STALLED))
    assert "Recorded" not in dry.log()
    dry.kill()
    first.kill()

    start()
    live.wait_bound(*live.create(make_pod("web")))
    assert "on pod default/b" in live.until(lambda: message_of(live, mate, "PodScheduled"))
    assert live.node_of(mate) is None
