import json
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner

from moorage.testing import Harness, make_node, make_pod
from moorage_cli.main import main
from tests.unit.config.support import HEADER, POOL

PROFILES = Path(__file__).parents[2] / "config/profiles"


def check(*args, stdin=None):
    return CliRunner().invoke(main, ["config", "check", *map(str, args)], input=stdin)


def test_json_has_each_points_plugins_and_the_weights():
    done = check(PROFILES / "gpu-packing.yaml", "-o", "json")
    profiles = json.loads(done.stdout)["profiles"]
    assert list(profiles) == ["moorage", "moorage-gpu"]
    assert profiles["moorage"]["filter"][0] == "NodeUnschedulable"
    assert profiles["moorage"]["score"]["TaintToleration"] == 3
    assert profiles["moorage-gpu"]["score"] == {"NodeResourcesFit": 1}


def test_the_table_shows_names_as_text():
    done = check("-", stdin=HEADER + 'profiles: [{schedulerName: "[red]a\\e[2J"}]')
    assert "[red]a\\x1b[2J" in done.stdout
    assert "TaintToleration(3)" in done.stdout


def test_problems_go_to_stderr_together_with_exit_code_2():
    done = check("-", stdin=HEADER + "paralelism: 1\npodMaxBackoffSeconds: 0")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "stdin: 2 problems" in done.stderr
    assert "Did you mean 'parallelism'?" in done.stderr


def test_a_missing_file_exits_2(tmp_path):
    done = check(tmp_path / "none.yaml")
    assert done.exit_code == 2
    assert "none.yaml: cannot be read" in done.stderr


def test_warnings_and_a_plugins_prints_leave_the_json_whole(tmp_path):
    (plugin := tmp_path / "pool.py").write_text(POOL + "print('hello')")
    done = check("-", "--plugin", plugin, "-o", "json", stdin=HEADER)
    assert list(json.loads(done.stdout)["profiles"]) == ["default-scheduler"]
    assert "Warning: stdin: no profile enables the plugin 'Pool'" in done.stderr


def test_every_profile_shows_the_shared_sorter(tmp_path):
    (plugin := tmp_path / "sort.py").write_text(
        POOL.replace("filter(self, node", "queue_sort(self")
    )
    body = (
        "profiles:\n- schedulerName: a\n"
        "- {schedulerName: b, plugins: {queueSort: {enabled: [{name: Pool}]}}}"
    )
    done = check("-", "--plugin", plugin, "-o", "json", stdin=HEADER + body)
    assert [p["queueSort"] for p in json.loads(done.stdout)["profiles"].values()] == [["Pool"]] * 2


def test_nothing_is_opened_or_contacted(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        body = (
            f"clientConnection: {{kubeconfig: {tmp_path}/none}}\n"
            f"extenders: [{{urlPrefix: 'https://127.0.0.1:{listener.getsockname()[1]}', "
            f"filterVerb: f, tlsConfig: {{caFile: {tmp_path}/none}}}}]"
        )
        assert check("-", stdin=HEADER + body).exit_code == 0
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("path", sorted(PROFILES.glob("*.yaml")), ids=lambda path: path.name)
def test_each_example_is_sound(path):
    done = check(path)
    assert (done.exit_code, done.stderr) == (0, "")


def test_the_default_example_is_the_default():
    assert check(PROFILES / "default.yaml").stdout == check().stdout


GPU = "nvidia.com/gpu"


@pytest.mark.parametrize(
    ("example", "pod", "want"),
    [
        ("default", make_pod(cpu=1), "idle"),
        ("bin-packing", make_pod(cpu=1), "busy"),
        ("gpu-packing", make_pod(cpu=1), "idle"),
        ("gpu-packing", make_pod(resources={GPU: 1}, schedulerName="moorage-gpu"), "busy"),
        ("first-fit", make_pod(cpu=1), "busy"),
        ("extender", make_pod(resources={"example.com/licence": 1}), "idle"),
    ],
)
async def test_each_example_does_what_it_says(example, pod, want):
    harness = Harness(
        config=PROFILES / f"{example}.yaml",
        nodes=[make_node(name, resources={GPU: 8}) for name in ("busy", "idle")],
        objects=[make_pod("old", cpu=4, memory="16Gi", resources={GPU: 4}, node="busy")],
    )
    await harness.submit(pod)
    assert harness.bindings["pod"] == want
