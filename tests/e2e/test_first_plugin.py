"""A new user's path, by following docs/tutorial.md: scaffold, install, test, simulate and run."""

import os
import re
import shlex
import site
import subprocess
import venv
from pathlib import Path

from moorage.testing import make_node, make_pod
from moorage.testing.binaries import binary
from moorage.testing.process import Process

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"(?:Append to\s`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.M | re.S)
SITE = site.getsitepackages()[0]
POOL = "example.com/pool"


class Reader:
    """Has an empty folder, and an environment of its own that sees this one's packages."""

    def __init__(self, home, live):
        self.live, self.folder, self.bin = live, home / "work", home / "env/bin"
        self.folder.mkdir()
        venv.create(home / "env", symlinks=True)
        packages = next(home.glob("env/lib/*/site-packages"))
        (packages / "outer.pth").write_text(f"import site; site.addsitedir({SITE!r})")
        for name in ("pip", "pytest"):
            self._script(name, f"import runpy; runpy.run_module({name!r}, run_name='__main__')")
        self._script("moorage", "from moorage_cli.main import main; main()")
        (self.bin / "kubectl").symlink_to(binary("kubectl"))
        (home / ".kube").mkdir()
        (home / ".kube/config").write_text(live.control_plane.kubeconfig.read_text())
        self.env = {
            "HOME": str(home),
            "KUBECONFIG": str(home / ".kube/config"),
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
            "COLUMNS": "200",
            # Nothing is fetched, and the scaffold's tests get no help from other pytest plugins.
            "PIP_NO_INDEX": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one inverted.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "moorage.testing.fixtures",
        }
        self.outputs = []

    def _script(self, name, code):
        (self.bin / name).write_text(f"#!{self.bin}/python\n{code}\n")
        (self.bin / name).chmod(0o755)

    def type(self, line):
        if line.startswith("moorage run"):
            argv = ["sh", "-c", f"cd {shlex.quote(str(self.folder))} && exec {line}"]
            self.live.processes.append(Process(argv, self.folder / "run.log", self.env))
            return
        done = subprocess.run(
            line,
            shell=True,
            cwd=self.folder,
            env=os.environ | self.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == int(line.endswith("# fails")), done.stdout + done.stderr
        self.outputs.append(" ".join(done.stdout.split()))


def test_the_tutorial_leads_from_an_empty_folder_to_a_bound_pod(live, tmp_path):
    live.create(make_node("worker-1"), make_node("worker-2", cpu=2))
    reader = Reader(tmp_path, live)
    for path, language, text in BLOCK.findall(TUTORIAL):
        if language == "sh":
            for line in text.splitlines():
                reader.type(line)
        elif language == "python":
            with (reader.folder / path).open("a") as file:
                file.write(text)
        elif language == "py":
            assert text in (reader.folder / "node-pool/moorage_node_pool/__init__.py").read_text()
        elif language == "text":
            assert text.strip() in reader.outputs[-1]

    assert [n for out in reader.outputs for n in re.findall(r"(\d) passed", out)] == ["6", "5", "7"]
    simulated = next(out for out in reader.outputs if "0/3 nodes" in out)
    assert re.search(r"report batch-1.*shop web-2", simulated)
    assert live.node_of(make_pod("shop")) == "worker-1"
    (trainer,) = live.create(make_pod("trainer", labels={POOL: "gpu"}))
    assert "2 node(s) were in another pool" in live.wait_unschedulable(trainer)
