"""moorage decides as the real kube-scheduler does on clusters that nobody has seen.

The seed is new for each run. To repeat a failure, set MOORAGE_PARITY_SEED to the one it names.
"""

import os
import random

import pytest

from tests.parity.compare import our_answers, their_answers
from tests.parity.families import FAMILIES
from tests.parity.recorder import record

SEED = int(os.environ.get("MOORAGE_PARITY_SEED") or random.SystemRandom().randrange(10**4, 10**9))


@pytest.mark.parametrize("family", FAMILIES)
def test_fresh_cluster_gets_the_same_decisions(live, family):
    case = record(live, FAMILIES[family](SEED))
    assert our_answers(case) == their_answers(case), f"MOORAGE_PARITY_SEED={SEED}"
