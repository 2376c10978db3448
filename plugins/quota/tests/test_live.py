"""On a real API server, with the real CRDs and only the shipped RBAC. The tests play kubelet."""

import time
from pathlib import Path

import pytest
import urllib3

from moorage import format_time, parse_time
from moorage.testing.process import free_port
from plugins.quota.tests.support import (
    BOTH,
    GPU,
    HOUR,
    TOPOLOGY,
    gang,
    nodes,
    pod,
    pod_group,
    queue,
    quota,
)

PLUGINS = Path(__file__).parents[2]
ENABLED = {"multiPoint": {"enabled": [{"name": name} for name in BOTH]}}


def start(live, *args, wait_seconds=300):
    waits = [{"name": "Backfill", "args": {"waitSeconds": wait_seconds}}]
    config = {"profiles": [{"plugins": ENABLED, "pluginConfig": waits}]}
    rbac = [PLUGINS / name / "deploy/rbac.yaml" for name in ("gang", "quota")]
    return live.start_moorage(config, *args, rbac=rbac)


def install_crds(live):
    volcanos_groups = PLUGINS / "gang/tests/crds/scheduling.volcano.sh_podgroups.yaml"
    for path in (*(PLUGINS / "quota/tests/crds").glob("*.yaml"), volcanos_groups):
        live.create_from(path)


def namespaces(*names):
    return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in names]


def job(member, count):
    """An eviction is no failure of it."""
    metadata, name = member["metadata"], member["metadata"]["name"].rsplit("-", 1)[0]
    evicted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    template = {
        "metadata": {"annotations": metadata["annotations"]},
        "spec": member["spec"] | {"restartPolicy": "Never"},
    }
    spec = {"parallelism": count, "completions": count, "backoffLimit": 0, "template": template}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": metadata["namespace"]},
        "spec": spec | {"podFailurePolicy": {"rules": [evicted]}},
    }


def pods_of(live, prefix):
    """Those that have not ended."""
    found = (each for each in live.list("v1", "Pod") if each["metadata"]["name"].startswith(prefix))
    return [each for each in found if each["status"]["phase"] in ("Pending", "Running")]


def wait_for(live, prefix, count, that):
    def matching():
        found = list(filter(that, pods_of(live, prefix)))
        return len(found) == count and found

    return live.until(matching, what=f"{count} pods of {prefix} that pass {that.__name__}")


def node_of(pod):
    return pod["spec"].get("nodeName")


def is_leaving(pod):
    return "deletionTimestamp" in pod["metadata"]


def nominated(pod):
    return pod["status"].get("nominatedNodeName")


def message(pod):
    conditions = pod["status"].get("conditions", ())
    return next((c.get("message", "") for c in conditions if c["type"] == "PodScheduled"), "")


def run(live, prefix, count, hours_ago=0):
    status = {"phase": "Running", "startTime": format_time(time.time() - hours_ago * HOUR)}
    bound = wait_for(live, prefix, count, node_of)
    return [live.patch(each, {"status": status}, "status") for each in bound]


def end(live, pods, phase):
    for each in pods:
        live.patch(each, {"status": {"phase": phase}}, "status")


def names(pods):
    return sorted(each["metadata"]["name"] for each in pods)


def wait_status(live, obj, field, gpus):
    want = {GPU: str(gpus), "cpu": "0", "memory": "0"}
    live.until(lambda: live.get(obj).get("status", {}).get(field) == want, what=f"{field} {want}")


def gauges(live, port):
    http = urllib3.PoolManager(cert_reqs="CERT_NONE", retries=False, timeout=30)
    headers = {"Authorization": f"Bearer {live.control_plane.token}"}
    text = http.request("GET", f"https://127.0.0.1:{port}/metrics", headers=headers).data.decode()
    samples = (line.split(" ") for line in text.splitlines() if line.startswith("moorage_queue_"))
    return {name.removeprefix("moorage_queue_"): float(value) for name, value in samples}


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_a_gang_takes_a_rack_back_through_kill_9_and_the_borrowers_job_resumes(live):
    install_crds(live)
    left = {GPU: "99", "example.com/gone": "1"}
    ours = quota("a", 4, 8) | {"status": {"used": left}}
    theirs = queue("b", 4, 4) | {"status": {"state": "Open", "allocated": left}}
    live.create(*namespaces("a", "b"), *nodes(2, 2, 2, 2, rack=2), ours, theirs)
    live.start_controller_manager("--controllers=job-controller")
    scheduler = start(live)

    urgent = {"priorityClassName": "system-cluster-critical"}
    live.create(job(gang("a-own", 2, 2, within="rack", **urgent)[0], 2))
    own = run(live, "a-own", 2, hours_ago=2)
    sweep = job(pod("a-sweep-0", 2, **urgent), 2)
    live.create(sweep)
    borrowed = run(live, "a-sweep", 2, hours_ago=1)
    rack = sorted(map(node_of, borrowed))
    wait_status(live, ours, "used", 8)
    wait_status(live, theirs, "allocated", 0)

    notes = {"scheduling.k8s.io/group-name": "b-train", TOPOLOGY: "rack"}
    live.create(pod_group("b-train", 2, queue="b"), job(pod("b-train-0", 2, annotations=notes), 2))
    assert names(wait_for(live, "a-", 2, is_leaving)) == names(borrowed)
    assert sorted(map(nominated, wait_for(live, "b-train", 2, nominated))) == rack

    # One victim ends while nobody schedules, and its urgent replacement finds its node empty.
    scheduler.kill()
    end(live, borrowed[:1], "Failed")
    wait_for(live, "a-sweep", 1, lambda each: not node_of(each))
    port = free_port()
    scheduler = start(live, "--bind-address=127.0.0.1", f"--secure-port={port}")
    wait_for(live, "a-sweep", 1, lambda each: "nominated for" in message(each))
    assert not any(map(node_of, pods_of(live, "b-train")))

    end(live, borrowed[1:], "Failed")
    train = run(live, "b-train", 2)
    assert sorted(map(node_of, train)) == rack
    wait_for(live, "a-sweep", 2, lambda each: "Insufficient" in message(each))
    wait_status(live, ours, "used", 4)
    wait_status(live, theirs, "allocated", 4)
    assert live.get(theirs)["status"]["state"] == "Open"

    end(live, train, "Succeeded")
    resumed = run(live, "a-sweep", 2)
    wait_status(live, ours, "used", 8)
    a, gpu = 'kind="ElasticQuota",namespace="a",queue="a"', f'resource="{GPU}"'
    want = {f"used{{{a},{gpu}}}": 8, f"guaranteed{{{a},{gpu}}}": 4, f"limit{{{a},{gpu}}}": 8}
    want |= {f"share{{{a}}}": 0.5, f'used{{kind="Queue",namespace="",queue="b",{gpu}}}': 0}
    assert want.items() <= gauges(live, port).items()

    end(live, resumed, "Succeeded")
    live.until(lambda: live.get(sweep)["status"].get("succeeded") == 2)
    assert [live.get(each) for each in own] == own
    assert "Traceback" not in scheduler.log()
    assert "forbidden" not in scheduler.log()


def test_queues_may_come_late_and_a_claim_survives_kill_9(live):
    short, large = pod("a-short", 1, "a", hours=1), pod("a-large", 2, "a")
    live.create(*namespaces("a"), *nodes(2), short)
    scheduler = start(live, wait_seconds=0)
    assert "Queue a not found" in live.wait_unschedulable(short)

    install_crds(live)
    live.create(queue("a", 2))
    (running,) = run(live, "a-short", 1)
    wait_status(live, queue("a"), "allocated", 1)
    live.create(large)
    by = format_time(parse_time(running["status"]["startTime"]) + HOUR)
    promise = f"It is first in line in Queue a, has claimed room, and will start by {by}"
    live.until(lambda: promise in message(live.get(large)), what=promise)

    scheduler.kill()
    server, brief = pod("a-server", 1, "a"), pod("a-brief", 1, "a", hours=0.5)
    live.create(server)
    scheduler = start(live, wait_seconds=0)
    assert "claimed for a job that has waited longer" in live.wait_unschedulable(server)
    live.create(brief)
    live.wait_bound(brief)
    assert promise in message(live.get(large))

    end(live, [short, brief], "Succeeded")
    live.wait_bound(large)
    assert live.node_of(server) is None
    assert "Traceback" not in scheduler.log()
