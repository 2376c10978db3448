"""`moorage run --dry-run`, beside an API server that keeps an audit log."""

import json
import os
import re
from contextlib import closing
from random import Random

import pytest

from moorage.testing import ControlPlane, Live, make_node, make_pod
from tests.e2e.test_deploy import ROOT, Replica, apply, token_of, token_with_role
from tests.e2e.test_extenders import filter_verb
from tests.unit.extenders.server import ExtenderServer

ZONE = "topology.kubernetes.io/zone"
PODS = 500
WRITER = """
from kubernetes.client import CoreV1Api

from moorage import Kind, Plugin, hookimpl

POD, MAP = Kind("v1", "Pod"), Kind("v1", "ConfigMap")


class Writer(Plugin):
    @hookimpl
    async def start(self):
        api, core = self.handle.api, CoreV1Api(self.handle.kubernetes_client())
        made = await api.create(MAP, {"metadata": {"name": "ours"}, "data": {"a": "b"}})
        await api.update(MAP, made)
        await api.patch(POD, "low", patch={"metadata": {"labels": {"a": "b"}}})
        await api.delete(POD, "low")
        theirs = core.create_namespaced_config_map("default", {"metadata": {"name": "theirs"}})
        core.patch_namespaced_pod("low", "default", [{"op": "remove", "path": "/status"}])
        core.delete_namespaced_pod("low", "default")
        low = core.read_namespaced_pod("low", "default")
        self.handle.record_event(await api.get(POD, "low"), "Seen", "a note")
        print("Writer:", made["data"], theirs.metadata.name, low.spec.node_name)

    @hookimpl
    def reserve(self):
        print("Writer: reserved")
"""

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


@pytest.fixture(scope="module")
def audited_plane(tmp_path_factory):
    folder, plane = tmp_path_factory.mktemp("audit"), ControlPlane()
    rules = [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}
    (folder / "policy.json").write_text(json.dumps(policy))
    plane.audit_log = folder / "audit.log"
    plane.flags += [
        f"--audit-policy-file={folder}/policy.json",
        f"--audit-log-path={plane.audit_log}",
    ]
    with plane:
        yield plane


@pytest.fixture
def live(audited_plane):
    os.truncate(audited_plane.audit_log, 0)
    with closing(Live(audited_plane)) as live:
        yield live


def verbs_of(live, account):
    events = map(json.loads, live.control_plane.audit_log.read_text().strip("\0").splitlines())
    return {event["verb"] for event in events if event["user"]["username"].endswith(f":{account}")}


def lines_of(process):
    return [json.loads(line) for line in re.findall(r"^\{.*\}$", process.log(), re.M)]


def varied_pod(random, number):
    labels = {"app": f"app-{number % 7}"}
    peers = {"topologyKey": ZONE, "labelSelector": {"matchLabels": labels}}
    preferred = "preferredDuringSchedulingIgnoredDuringExecution"
    wishes = [
        {},
        {"nodeSelector": {ZONE: "z1"}},
        {"tolerations": [{"operator": "Exists"}]},
        {
            "topologySpreadConstraints": [
                peers | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        },
        {"affinity": {"podAntiAffinity": {preferred: [{"weight": 9, "podAffinityTerm": peers}]}}},
    ]
    size = {"cpu": random.choice(["100m", "500m", "1"]), "memory": random.choice(["256Mi", "2Gi"])}
    spec = {"schedulerName": "default-scheduler", **random.choice(wishes)}
    return make_pod(f"p{number}", labels=labels, **size, **spec)


def test_the_overlay_shadows_kube_scheduler_agrees_with_it_and_writes_nothing(live):
    random, taint = Random(0), {"key": "spot", "effect": "PreferNoSchedule"}
    for number in range(50):
        size = {"cpu": random.choice([8, 16, 32]), "memory": random.choice(["32Gi", "64Gi"])}
        taints = [taint] if number % 10 == 0 else []
        live.create(make_node(f"n{number}", labels={ZONE: f"z{number % 3}"}, taints=taints, **size))
    apply(live, ROOT / "config/dry-run")
    live.kubectl("create", "clusterrole", "scraper", "--verb=get", "--non-resource-url=/metrics")
    scraper, shadow = token_with_role(live, "scraper"), Replica(live)
    live.start_kube_scheduler()
    live.until(lambda: shadow.passes("readinessProbe"))

    bound = {}
    for number in range(PODS):
        bound[f"default/p{number}"] = live.wait_bound(*live.create(varied_pod(random, number)))
    # One that no scheduler of ours would have made.
    live.create(make_pod("huge", cpu=64, schedulerName="default-scheduler"))
    binding = {"metadata": {"name": "huge"}, "target": {"name": "n1"}}
    live.control_plane.call("POST", "/api/v1/namespaces/default/pods/huge/binding", binding)

    live.until(lambda: len(lines_of(shadow.process)) > PODS)
    *lines, huge = lines_of(shadow.process)
    assert [line for line in lines if not line["agrees"]] == []
    assert [(line["pod"], line["node"]) for line in lines] == list(bound.items())
    assert (huge["node"], huge["boundTo"], huge["agrees"]) == (None, "n1", False)
    assert "50 Insufficient cpu" in huge["message"]

    metrics = shadow.get("/metrics", scraper).data.decode()
    assert f'scheduler_shadow_bindings_total{{result="agreed"}} {PODS}.0' in metrics
    assert 'scheduler_shadow_bindings_total{result="differed"} 1.0' in metrics
    assert 'leader_election_master_status{name="moorage"} 0.0' in metrics
    own, admin = token_of(live, "moorage-dry-run", "moorage-dry-run"), live.control_plane.token
    for route, statuses in {
        "/metrics": [401, 403, 200, 200],
        "/debug/nodes/n1": [401, 403, 403, 200],
    }.items():
        assert [shadow.get(route, who).status for who in ("x", own, scraper, admin)] == statuses
    assert shadow.get("/version", admin).status == 403

    assert shadow.process.terminate() == 0
    assert verbs_of(live, "moorage-dry-run") == {"get", "list", "watch"}
    assert verbs_of(live, "scraper") == {"get"}
    assert not re.search("not sending|WARNING|ERROR", shadow.process.log())


def test_with_every_right_and_plugins_that_write_still_nothing_is_written(live, tmp_path):
    live.create_from(ROOT / "plugins/reservation/deploy/crd.yaml")
    live.create_from(ROOT / "plugins/gang/tests/crds/scheduling.x-k8s.io_podgroups.yaml")
    live.kubectl(
        *("create", "clusterrolebinding", "all", "--clusterrole=cluster-admin"),
        "--serviceaccount=moorage-system:moorage",
    )
    (plugin := tmp_path / "writer.py").write_text(WRITER)
    gang, avoid = {"scheduling.x-k8s.io/pod-group": "g"}, {"avoid": "n1"}
    template = {"spec": make_pod(cpu=1)["spec"]}
    live.create(
        *(make_node("n1", cpu=4), make_node("n2", cpu=1), make_pod("low", cpu=2, node="n1")),
        *(make_pod("web", cpu=1, annotations=avoid), make_pod("urgent", cpu=4, priority=9)),
        *(make_pod("huge", cpu=9), make_pod("theirs", schedulerName="other")),
        *(
            make_pod(name, cpu=1, labels=gang, nodeSelector={"kubernetes.io/hostname": "n1"})
            for name in "ab"
        ),
        {
            "apiVersion": "scheduling.x-k8s.io/v1alpha1",
            "kind": "PodGroup",
            "metadata": {"name": "g"},
            "spec": {"minMember": 2},
        },
        {
            "apiVersion": "scheduling.moorage.dev/v1alpha1",
            "kind": "Reservation",
            "metadata": {"name": "room"},
            "spec": {
                "holdWith": "Pod",
                "owners": [{"labelSelector": {"matchLabels": {"app": "later"}}}],
                "tasks": [{"name": "one", "template": template}],
            },
        },
    )
    enabled = [{"name": name} for name in ("Coscheduling", "Reservation", "Writer")]
    with ExtenderServer(filter=filter_verb, bind=lambda request: {}) as extender:
        config = {
            "leaderElection": {"leaderElect": True},
            "profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}],
            "extenders": [extender.entry()],
        }
        process = live.start_moorage(config, "--dry-run", f"--plugin={plugin}")

        def said():
            return {line.pop("pod").removeprefix("default/"): line for line in lines_of(process)}

        live.until(lambda: said().keys() >= {"web", "urgent", "huge", "a", "b"})
        assert said()["web"] == {"node": "n2", "victims": [], "message": None}
        assert (said()["urgent"]["node"], said()["urgent"]["victims"]) == ("n1", ["default/low"])
        assert (said()["a"]["node"], said()["b"]["node"]) == ("n1", "n1")
        assert "2 Insufficient cpu" in said()["huge"]["message"]
        live.create(make_node("n3", cpu=9))
        live.until(lambda: said()["huge"]["node"] == "n3")
        for path in ("podgroups/g/status", "reservations/room/status"):
            live.until(lambda: path in process.log())  # noqa: B023
        assert process.terminate() == 0

    assert "theirs" not in said()
    assert verbs_of(live, "moorage") == {"get", "list", "watch"}
    assert {verb for verb, _ in extender.requests} == {"filter"}
    assert re.findall("Writer: .*", process.log()) == ["Writer: {'a': 'b'} theirs n1"]
    assert "Traceback" not in process.log()
