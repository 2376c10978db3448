"""moorage decides as the real kube-scheduler does on clusters that nobody has seen.

The seed is new for each run. To repeat a failure, set MOORAGE_PARITY_SEED to the one it names.
"""

import os
import random
from itertools import count, filterfalse

import pytest

from tests.parity.compare import our_answers, their_answers
from tests.parity.device_features import GATED_FAMILIES
from tests.parity.families import FAMILIES
from tests.parity.recorder import record

SEED = int(os.environ.get("MOORAGE_PARITY_SEED") or random.SystemRandom().randrange(10**4, 10**9))


def falls_back_to_all(case):
    """Upstream has fixed this since. The recorded `fallback-to-all` cases cover it."""
    claims = (obj for obj in case["objects"] if obj["kind"] == "ResourceClaim")
    return any(
        fallback.get("allocationMode") == "All"
        for claim in claims
        for request in claim["spec"]["devices"]["requests"]
        for fallback in request.get("firstAvailable", [])[1:]
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_fresh_cluster_gets_the_same_decisions(live, family):
    case = record(live, next(filterfalse(falls_back_to_all, map(FAMILIES[family], count(SEED)))))
    assert our_answers(case) == their_answers(case), f"MOORAGE_PARITY_SEED={SEED}"


@pytest.mark.parametrize("family", GATED_FAMILIES)
def test_fresh_cluster_gets_the_same_devices(gated, family):
    case = record(gated, GATED_FAMILIES[family](SEED))
    assert our_answers(case) == their_answers(case), f"MOORAGE_PARITY_SEED={SEED}"
