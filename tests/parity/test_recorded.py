"""moorage decides as kube-scheduler 1.34.3 did on recorded clusters.

In `reported`, two answers are corrected where moorage differs on purpose: a quantity that
overflows upstream, and a NotIn namespaceSelector.

`fixed-upstream.json` replaces the answers that show a bug which upstream has since fixed, in
requests for all devices. Each has the nodes that pass by 1.34's rules once the bug is out of the
way: with each subrequest asked alone, and with a pool that spans nodes counted as complete.
"""

import json
from pathlib import Path

import pytest

from tests.parity.compare import comparable, our_answers, read_cases, their_answers

FILES = sorted(Path(__file__).with_name("cases").glob("*.jsonl.gz"))
CASES = [case for path in FILES for case in read_cases(path)]
FIXED = json.loads(Path(__file__).with_name("cases").joinpath("fixed-upstream.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recorded_decisions_match(case):
    fixed = {pod: comparable(answer) for pod, answer in FIXED.get(case["name"], {}).items()}
    assert our_answers(case) == their_answers(case) | fixed
