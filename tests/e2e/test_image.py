"""The Dockerfile's own steps, run without a container engine.

A folder stands in for the image's root and this Python for the base image's.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import yaml

from moorage.testing import make_node, make_pod
from moorage.testing.process import Process, free_port

ROOT = Path(__file__).parents[2]
IN_THE_IMAGE = re.compile(r"(?<![\w./])/(?:opt|src|tmp|wheels)\b")


def instructions(dockerfile):
    lines = dockerfile.replace("\\\n", " ").splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and line[0] != "#"]


class Image:
    def __init__(self, folder):
        self.root = folder / "root"
        self.settings = {}
        self.owners = {}
        self._folder = folder
        self._stage = None
        patterns = (ROOT / ".dockerignore").read_text().split()
        assert all(pattern.startswith("**/") for pattern in patterns)
        self._ignored = shutil.ignore_patterns(*(pattern[3:] for pattern in patterns))

    def build(self, steps, context):
        for instruction, written in steps:
            text = IN_THE_IMAGE.sub(lambda path: f"{self.root}{path[0]}", written)
            match instruction:
                case "FROM":
                    self._start_stage(text.partition(" AS ")[2] or "last")
                case "ENV":
                    self.env |= (p.split("=") for p in Template(text).substitute(self.env).split())
                case "WORKDIR":
                    self.cwd = Path(text)
                    self.cwd.mkdir()
                case "COPY":
                    self._copy(*flags_and_rest(text), context)
                case "RUN":
                    self._run(*flags_and_rest(text), context)
                case "ARG" | "USER" | "EXPOSE" | "ENTRYPOINT" | "CMD":
                    self.settings[instruction] = text
                case _:
                    raise AssertionError(f"this test cannot run {instruction}")

    def _start_stage(self, name):
        """A new stage has nothing of the last, except what it copies."""
        if self._stage:
            self.root.rename(self._folder / self._stage)
        self._stage, self.cwd = name, self.root
        for folder in ("bin", "tmp"):
            (self.root / folder).mkdir(parents=True)
        (self.root / "bin/python").symlink_to(Path(sys.executable).resolve())
        # Compiling every module to bytecode would double the time.
        self.env = {**os.environ, "PATH": f"{self.root}/bin:{os.defpath}", "PIP_COMPILE": "0"}
        self.env.pop("PYTHONPATH", None)

    def _copy(self, flags, rest, context):
        *sources, target = rest.split()
        target = self.cwd / target
        self.owners[target] = flags.get("chown")
        for source in sources:
            if "from" in flags:
                target.parent.mkdir(parents=True, exist_ok=True)
                (self._folder / flags["from"] / Path(source).relative_to(self.root)).rename(target)
            elif (context / source).is_dir():
                shutil.copytree(context / source, target, ignore=self._ignored)
            else:
                assert not self._ignored(context, Path(source).parts)
                target.mkdir(parents=True, exist_ok=True)
                shutil.copy(context / source, target)

    def _run(self, flags, command, context):
        if "mount" in flags:
            mount = dict(pair.split("=") for pair in flags["mount"].split(","))
            Path(mount["target"]).symlink_to(context / mount["source"])
        subprocess.run(command, shell=True, check=True, cwd=self.cwd, env=self.env)

    def output(self, *argv):
        return subprocess.check_output(argv, cwd=self.cwd, env=self.env, text=True)


def flags_and_rest(text):
    flags = {}
    while text.startswith("--"):
        flag, text = text.split(maxsplit=1)
        name, _, flags[name] = flag[2:].partition("=")
    return flags, text


def test_the_image_is_pinned_takes_a_plugin_as_the_manual_says_and_schedules(live, tmp_path):
    image = Image(tmp_path)
    image.build(instructions((ROOT / "Dockerfile").read_text()), ROOT)
    frozen = image.output("pip", "freeze").splitlines()
    pins = set((ROOT / "constraints.txt").read_text().splitlines())
    assert {line.split()[0] for line in frozen if line not in pins} == {
        "moorage",
        *(f"moorage-{package}" for package in ("gang", "numa", "quota", "reservation", "sandbox")),
    }

    # Users cannot be switched here, so check what lets the image's user run pip.
    pod = yaml.safe_load((ROOT / "config/deploy/deployment.yaml").read_text())["spec"]["template"]
    environment = Path(image.output("python", "-c", "import sys; print(sys.prefix)").strip())
    assert image.settings["USER"] == image.owners[environment] == "65532:65532"
    # The Deployment leaves the user to the image, and a kubelet can only vouch for a numeric one.
    assert pod["spec"]["securityContext"]["runAsNonRoot"]

    (tmp_path / "project").mkdir()
    wheel = ["pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir=dist"]
    package = Path(__file__).with_name("recorder_package")
    subprocess.run([sys.executable, "-m", *wheel, package], check=True, cwd=tmp_path / "project")
    manual = (ROOT / "docs/operations.md").read_text()
    base, install = instructions(re.search(r"```dockerfile\n(.*?)```", manual, re.DOTALL)[1])
    assert base == ("FROM", pod["spec"]["containers"][0]["image"])
    image.build([install], tmp_path / "project")

    subprocess.run(["moorage", "new-plugin", "pool"], check=True, cwd=tmp_path, env=image.env)
    default, _, *steps = instructions((tmp_path / "pool/Dockerfile").read_text())
    assert default == ("ARG", f"BASE={base[1]}")
    image.build(steps, tmp_path / "pool")
    assert "Pool" in image.output("moorage", "config", "check", tmp_path / "pool/profile.yaml")

    config = yaml.safe_load((ROOT / "config/examples/overlay/config.yaml").read_text())
    hooks, (profile,) = tmp_path / "hooks.jsonl", config["profiles"]
    profile["plugins"]["multiPoint"]["enabled"].append({"name": "Recorder"})
    profile["plugins"]["queueSort"] = {"disabled": [{"name": "Recorder"}]}
    profile["pluginConfig"] = [{"name": "Recorder", "args": {"path": str(hooks)}}]
    (tmp_path / "config.json").write_text(json.dumps(config))
    live.kubectl("apply", "-k", ROOT / "config/examples/overlay")
    kubeconfig = live.control_plane.write_kubeconfig({"token": live.service_account_token()})
    argv = [*json.loads(image.settings["ENTRYPOINT"]), *json.loads(image.settings["CMD"])]
    argv += [f"--config={tmp_path / 'config.json'}", f"--kubeconfig={kubeconfig}"]
    argv += ["--bind-address=127.0.0.1", f"--secure-port={free_port()}"]
    argv[0] = shutil.which(argv[0], path=image.env["PATH"])
    live.processes.append(Process(argv, tmp_path / "moorage.log", image.env))
    live.create(make_node("n1"))
    assert live.wait_bound(*live.create(make_pod("web"))) == "n1"
    assert '"filter"' in hooks.read_text()
    assert live.processes[-1].terminate() == 0
