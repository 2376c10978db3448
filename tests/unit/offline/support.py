"""Manifests and commands for the offline commands' tests."""

import json

import yaml
from click.testing import CliRunner

from moorage.testing import make_pod
from moorage_cli.main import main

GPU = "nvidia.com/gpu"
ZONE = "topology.kubernetes.io/zone"


def make(api_version, kind, name, metadata=None, **fields):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def workload(kind, name="web", pod=None, **spec):
    pod = pod or make_pod(cpu="1")
    metadata = {"labels": {"app": name}, "annotations": pod["metadata"]["annotations"]}
    spec["template"] = {"metadata": metadata, "spec": pod["spec"]}
    if kind == "Job":
        return make("batch/v1", kind, name, spec=spec)
    return make("apps/v1", kind, name, spec={"selector": {"matchLabels": {"app": name}}, **spec})


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "uid": name, "controller": True}]}


def timing(arrives=None, runs=None):
    times = {"arrives-after": arrives, "runs-for": runs}
    return {f"scheduling.moorage.dev/{key}": value for key, value in times.items() if value}


def write_config(path, *profiles, **fields):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    path.write_text(yaml.safe_dump({**header, "profiles": list(profiles), **fields}))
    return path


def packing_config(folder):
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    return write_config(folder / "pack.yaml", {"schedulerName": "moorage", "pluginConfig": [fit]})


def moorage(*args, text=None):
    return CliRunner().invoke(main, [*map(str, args)], input=text, catch_exceptions=False)


def run(command, objects, *args):
    """The command's result for objects, or for text, on standard input."""
    return moorage(
        command, "-f", "-", *args, text=objects if type(objects) is str else json.dumps(objects)
    )


def answer(command, objects, *args):
    result = run(command, objects, "-o", "json", *args)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def simulated(objects, *args):
    return answer("simulate", objects, *args)


def bound(outcome):
    return {entry["pod"].removeprefix("default/"): entry["node"] for entry in outcome["bound"]}


def pending(outcome):
    return {e["pod"].removeprefix("default/"): e["message"] for e in outcome["pending"]}


def refusal(objects, *args):
    result = run("simulate", objects, *args)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr
