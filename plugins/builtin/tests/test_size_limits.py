"""A pod at a stated limit is judged, and one past it is refused in its condition."""

import pytest

from moorage.testing import Harness, make_node, make_pod
from plugins.builtin.tests.volumes.builders import HOST, claim, pod_with, storage_class

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def resources(count):
    return [make_pod(resources={f"example.com/r{i}": 1 for i in range(count)})]


def tolerations(count):
    return [make_pod(tolerations=[{"key": "sla", "operator": "Gt", "value": "1"}] * count)]


def selector_pairs(count):
    terms = [{"matchExpressions": [{"key": HOST, "operator": "Exists"}]}] * (count // 500)
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    return [make_pod(affinity=affinity, nodeSelector={f"k{i}": "v" for i in range(500)})]


def spread(count):
    soft = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    return [
        make_pod(topologySpreadConstraints=[soft | {"topologyKey": f"k{i}"} for i in range(count)])
    ]


def terms(count, operator="In"):
    selector = {"matchExpressions": [{"key": "app", "operator": operator, "values": ["web"]}]}
    shunned = [{"topologyKey": HOST, "labelSelector": selector}] * count
    return [make_pod(affinity={"podAntiAffinity": {REQUIRED: shunned}})]


def broad_terms(count):
    return terms(count, "NotIn")


def volumes(count, step=0):
    claims = [claim(f"c{i}", size=f"{1 + step * i}Gi") for i in range(count)]
    return [storage_class(), *claims, pod_with("pod", *(f"c{i}" for i in range(count)))]


def unbound_claims(count):
    return volumes(count, step=1)


@pytest.mark.parametrize(
    ("build", "most", "too_many"),
    [
        (resources, 128, 129),
        (tolerations, 32, 33),
        (selector_pairs, 50_000, 50_500),
        (spread, 32, 33),
        (terms, 2000, 2001),
        (broad_terms, 32, 33),
        (volumes, 256, 257),
        (unbound_claims, 32, 33),
    ],
)
async def test_a_pod_past_a_limit_stays_pending_and_says_so(build, most, too_many):
    harness = Harness(nodes=[make_node()], objects=build(most))
    await harness.settle()
    assert "at most" not in (harness.message("pod") or "")

    harness = Harness(nodes=[make_node()], objects=build(too_many))
    await harness.settle()
    assert harness.bindings == {}
    assert f"pod has {too_many} " in harness.message("pod")
    assert f"; moorage takes at most {most}." in harness.message("pod")
