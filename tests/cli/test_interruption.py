import json
import signal

import pytest

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import run, timing

# It keeps the run going, so that the result does not depend on how soon the signal is noticed.
SIGNALLER = """
import asyncio, signal
from moorage import Plugin, hookimpl

class Signaller(Plugin):
    @hookimpl
    async def pre_bind(self, pod):
        if pod.name == "second":
            signal.raise_signal({number})
            await asyncio.Event().wait()
"""
OBJECTS = [
    make_node(),
    make_pod("first", annotations=timing(runs="1h")),
    make_pod("second", annotations=timing("2h", "1h")),
    make_pod("third", annotations=timing("4h", "1h")),
]


def interrupted(folder, number, command, *args):
    (plugin := folder / "signaller.py").write_text(SIGNALLER.format(number=int(number)))
    before = signal.getsignal(number)
    result = run(command, OBJECTS, "--replay", "--plugin", plugin, *args)
    assert result.exit_code == 128 + number
    assert "was interrupted" in result.stderr
    assert signal.getsignal(number) == before
    return result.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_prints_what_it_has(tmp_path, number):
    report = tmp_path / "r.html"
    outcome = json.loads(
        interrupted(tmp_path, number, "simulate", "-o", "json", "--report", report)
    )
    assert outcome["interrupted"]
    assert [job["state"] for job in outcome["jobs"]] == ["finished", "waiting"]
    assert "Interrupted at 2h of simulated time" in report.read_text()


def test_a_comparison_keeps_the_runs_that_ended(tmp_path):
    table = interrupted(tmp_path, signal.SIGINT, "compare")
    assert "Jobs finished 3 of 3 1 of 2" in " ".join(table.split())
    assert "default + Signaller was interrupted" in table
