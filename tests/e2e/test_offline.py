"""snapshot and explain --kubeconfig, on a real API server."""

import asyncio
import json

import pytest

from moorage import Kind, Plugin, hookimpl
from moorage.offline.manifests import Manifests
from moorage.offline.snapshot.listing import read_cluster
from moorage.testing import make_node, make_pod
from tests.unit.config.support import profile, resolve
from tests.unit.offline.support import answer, bound, make, moorage, run, simulated, workload

AWKWARD = {"a": "y", "b": "1e3", "c": "010", "d": "2026-01-01", "e": "0o7", "env": "no"}
PROCESS = {"command": ["hush"], "args": ["hush"], "env": [{"name": "KEY", "value": "hush"}]}
WATCHER = """
from moorage import Kind, Plugin, hookimpl

class Watcher(Plugin):
    def __init__(self):
        for version, name in [("v1", "ConfigMap"), ("v1", "Secret"), ("example.com/v1", "Absent")]:
            self.handle.watch(Kind(version, name))

    @hookimpl
    def filter(self):
        return None
"""


@pytest.fixture
def kubeconfig(live):
    web = make_pod("web", cpu="6", priorityClassName="urgent", nodeSelector=AWKWARD)
    web["spec"]["containers"][0] |= PROCESS
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(web)}
    web["metadata"]["annotations"] = applied
    live.create(
        make("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=9),
        make_node("n1", labels=AWKWARD),
        make_node("n2"),
        make_pod("old", node="n1", cpu="4"),
        web,
        workload("ReplicaSet", pod=web, replicas=0),
    )
    return live.control_plane.kubeconfig


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_a_snapshot_answers_as_its_cluster_does_and_holds_nothing_private(kubeconfig, output):
    snapshot = moorage("snapshot", "--kubeconfig", kubeconfig, "-o", output).stdout
    assert "hush" not in snapshot
    from_cluster = json.loads(moorage("explain", "--kubeconfig", kubeconfig, "-o", "json").stdout)
    assert from_cluster["pods"][0]["preemption"] == {"node": "n1", "victims": ["default/old"]}
    assert answer("explain", snapshot) == from_cluster
    assert bound(simulated(snapshot)) == {"web": "n1"}


def test_a_snapshot_has_what_plugins_watch_but_never_a_secret(live, kubeconfig, tmp_path):
    (plugin := tmp_path / "watcher.py").write_text(WATCHER)
    live.create(make("v1", "ConfigMap", "weights"), make("v1", "Secret", "hush"))
    assert "name: weights" not in moorage("snapshot", "--kubeconfig", kubeconfig).stdout
    result = moorage("snapshot", "--kubeconfig", kubeconfig, "--plugin", plugin)
    assert "name: weights" in result.stdout
    assert "hush" not in result.stdout
    assert "a plugin watches Secrets" in result.stderr


def test_explain_lays_files_over_a_cluster_and_writes_nothing(live, kubeconfig):
    before = live.list("v1", "Pod"), live.list("events.k8s.io/v1", "Event")
    roomier = make_node("n1", cpu="16", labels=AWKWARD)
    pods = answer("explain", [roomier, make_pod("new")], "--kubeconfig", kubeconfig)["pods"]
    feasible = {pod["pod"]: sorted(pod["feasible"]) for pod in pods}
    assert feasible == {"default/new": ["n1", "n2"], "default/web": ["n1"]}
    assert (live.list("v1", "Pod"), live.list("events.k8s.io/v1", "Event")) == before


def test_kubectls_own_dump_is_read_without_a_note(live, kubeconfig):
    live.create(workload("Deployment", "api", replicas=2), workload("DaemonSet", "agent"))
    result = run("simulate", live.kubectl("get", "nodes,pods,deploy,rs,ds,svc", "-A", "-o", "yaml"))
    assert (result.exit_code, result.stderr) == (0, "")
    assert "5 pods bound" in result.stdout


def test_a_snapshot_has_whichever_watched_version_is_served(live):
    class Versions(Plugin):
        def __init__(self):
            for version in ("v9", "v1", "v8"):
                self.handle.watch(Kind(f"coordination.k8s.io/{version}", "Lease"))

        @hookimpl
        def pre_filter(self): ...

    live.create(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "a"}}
    )
    config = resolve(profile("plugins: {multiPoint: {enabled: [{name: Versions}]}}"), Versions)
    objects, _ = asyncio.run(read_cluster(live.control_plane.kubeconfig, config))
    assert [o["metadata"]["name"] for o in objects if o["kind"] == "Lease"].count("a") == 1


def test_a_cluster_info_dump_is_read_in_each_form(live, kubeconfig, tmp_path):
    live.kubectl("cluster-info", "dump", "--output-directory", str(tmp_path))
    results = [moorage("simulate", "-f", tmp_path)]
    for output in ("json", "yaml"):
        results.append(run("simulate", live.kubectl("cluster-info", "dump", "-o", output)))
    assert all("1 pod bound, 0 pending, 1 preempted" in result.stdout for result in results)


def test_a_manifest_is_applied_as_kubectl_applies_it(live, tmp_path):
    first = make_pod(cpu="1", nodeSelector={"a": "1", "b": "2"}, priorityClassName="old")
    first["spec"]["containers"].append({"name": "gone", "image": "gone"})
    later = make_pod(memory="1Gi", nodeSelector={"b": None, "c": "3"})
    added = {"containers": [{"name": "added", "image": "added"}], "nodeSelector": {"d": "4"}}
    patch = {"spec": {"replicas": 5, "template": {"spec": added}}}
    dump, manifest = tmp_path / "dump.json", tmp_path / "web.json"
    manifest.write_text(json.dumps(workload("Deployment", pod=first)))
    live.kubectl("apply", "-f", str(manifest))
    live.kubectl("patch", "deploy/web", "-p", json.dumps(patch))
    dump.write_text(live.kubectl("get", "deploy/web", "-o", "json"))
    manifest.write_text(json.dumps(workload("Deployment", pod=later)))
    theirs = json.loads(live.kubectl("apply", "-f", str(manifest), "-o", "json"))["spec"]
    manifests = Manifests()
    manifests.read([dump, manifest])
    [ours] = [found.obj["spec"] for found in manifests.all()]
    for spec in (ours, theirs):
        spec["template"]["metadata"].pop("annotations", None)
        for container in spec["template"]["spec"]["containers"]:
            container["resources"] = {k: v for k, v in container["resources"].items() if v}
        spec["template"]["spec"]["containers"].sort(key=lambda container: container["name"])
    assert ours == theirs
