"""The README's plugin works with its commands, and every page's links lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

from click.testing import CliRunner

from moorage_cli.main import main

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()


def test_the_plugin_on_the_first_screen_runs(tmp_path, monkeypatch):
    (code,) = re.findall(r"^```python\n(.*?)^```", README, re.M | re.S)
    (tmp_path / "pool.py").write_text(code)
    (tmp_path / "config").symlink_to(ROOT / "config")
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^moorage ((?:simulate|explain) .*pool\.py)", README, re.M)
    assert len(commands) == 2
    for command in commands:
        result = CliRunner().invoke(main, shlex.split(command))
        assert result.exit_code == 0, result.output
        assert "default/web-0" in result.stdout


def test_the_package_commands_are_those_of_the_tutorial_which_is_run():
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    commands = re.search(r"In an empty folder:\n\n```sh\n(.*?)```", README, re.S)[1].splitlines()
    assert [command for command in commands if command not in tutorial] == []


def test_links_lead_to_files():
    listed = subprocess.check_output(["git", "ls-files", "*.md"], cwd=ROOT, text=True)
    broken = [
        f"{page}: {target}"
        for page in listed.split()
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / page).read_text())
        if not (ROOT / page).parent.joinpath(target).exists()
    ]
    assert broken == []
