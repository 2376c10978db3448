"""The example, and configs as scheduler-plugins' users write them, through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from plugins.numa.tests.topologies import PLUGIN

EXAMPLES = Path(__file__).parent.parent / "examples"


def moorage(*arguments):
    command = [Path(sys.executable).with_name("moorage"), *arguments, "-o", "json"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def check_config(folder, args):
    points = ("preFilter", "filter", "score", "reserve", "postBind")
    profile = {
        "schedulerName": "aligned",
        "plugins": {point: {"enabled": [{"name": PLUGIN}]} for point in points},
        "pluginConfig": [{"name": PLUGIN, "args": args}],
    }
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [profile],
    }
    (path := folder / "config.json").write_text(json.dumps(config))
    return moorage("config", "check", path)


def test_example():
    ran = moorage(
        "simulate", "-f", EXAMPLES / "cluster.yaml", "--config", EXAMPLES / "profile.yaml"
    )
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    assert {entry["pod"]: entry["node"] for entry in result["bound"]} == {
        "default/router-1": "stock",
        "default/router-2": "stock",
        "default/trainer-1": "katalyst",
        "default/trainer-2": "katalyst",
    }
    assert [entry["pod"] for entry in result["pending"]] == [
        "default/router-3",
        "default/trainer-3",
    ]
    assert all("cannot align container" in entry["message"] for entry in result["pending"])


def test_every_upstream_argument_and_point_is_accepted(tmp_path):
    args = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "NodeResourceTopologyMatchArgs",
        "scoringStrategy": {"type": "MostAllocated", "resources": [{"name": "cpu", "weight": 2}]},
        "cacheResyncPeriodSeconds": 5,
        "discardReservedNodes": False,
        "preemptionMode": "Enabled",
        "cache": {
            "foreignPodsDetect": "OnlyExclusiveResources",
            "resyncMethod": "Autodetect",
            "informerMode": "Shared",
            "resyncScope": "OnlyResources",
        },
        "alignedResources": ["cpu"],
        "resourcePluginPolicy": "native",
    }
    ran = check_config(tmp_path, args)
    assert ran.returncode == 0, ran.stderr
    assert PLUGIN in json.loads(ran.stdout)["profiles"]["aligned"]["filter"]


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ({"scoringStrategy": {"type": "Fewest"}}, "scoringStrategy.type"),
        ({"alignedResources": []}, "alignedResources is empty"),
        ({"cacheResyncPeriodSeconds": -1}, "cacheResyncPeriodSeconds is negative"),
    ],
)
def test_bad_argument_is_named(tmp_path, args, named):
    ran = check_config(tmp_path, args)
    assert ran.returncode == 2
    assert named in ran.stderr
    assert "Traceback" not in ran.stderr
