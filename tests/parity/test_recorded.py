"""moorage decides as kube-scheduler 1.34.3 did on recorded clusters.

In `reported`, two answers are corrected where moorage differs on purpose: a quantity that
overflows upstream, and a NotIn namespaceSelector.
"""

from pathlib import Path

import pytest

from tests.parity.compare import our_answers, read_cases, their_answers

FILES = sorted(Path(__file__).with_name("cases").glob("*.jsonl.gz"))
CASES = [case for path in FILES for case in read_cases(path)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recorded_decisions_match(case):
    assert our_answers(case) == their_answers(case)
