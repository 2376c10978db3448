"""Nodes whose devices look alike to a pod's claims share one search."""

from random import Random

import pytest

from moorage.testing import Harness, make_node
from moorage_builtin.devices.allocator import Allocator
from plugins.builtin.tests.devices.builders import (
    ATTRIBUTES,
    DRIVER,
    device,
    device_class,
    pod_claiming,
    resource_claim,
    resource_slice,
    wish,
)

SERIAL = f"{ATTRIBUTES}.serial"
NAMES = [f"n{i}" for i in range(12)]


def fitting(harness, pod):
    return [name for name, status in harness.verdicts(pod).items() if status is None]


@pytest.mark.parametrize(
    ("expression", "want", "searches"),
    [
        (f'{SERIAL} == "n3"', ["n3"], 2),
        (f"!({SERIAL} != 'n3')", ["n3"], 2),
        (f'"n3" == {SERIAL} || {SERIAL} == "n4"', ["n3", "n4"], 3),
        (f'{SERIAL} in ["n3", "n4"] && {SERIAL} != "n4"', ["n3"], 3),
        (f'{SERIAL}.startsWith("n1") && !{SERIAL}.endsWith("1")', ["n10"], 3),
        (f'{SERIAL}.contains("7")', ["n7"], 2),
        pytest.param(f'{SERIAL} == "n" + "3"', ["n3"], 12, id="the literal is part of an operand"),
        pytest.param(f'"x" + {SERIAL} == "xn3"', ["n3"], 12, id="the read is part of an operand"),
        pytest.param(f'"x" + // (\n {SERIAL} == "xn3"', ["n3"], 12, id="a comment"),
        pytest.param(rf'{SERIAL} == "\x6e3"', ["n3"], 12, id="an escape"),
        pytest.param(f'{SERIAL} != "n3" && {SERIAL} > "n8"', ["n9"], 12, id="another use too"),
        pytest.param(f'cel.bind(a, {ATTRIBUTES}, a.serial == "n3")', ["n3"], 12, id="an alias"),
    ],
)
def test_a_serial_number_tells_nodes_apart_as_far_as_the_selector_does(
    expression, want, searches, monkeypatch
):
    picked, pick = [], Allocator.pick
    monkeypatch.setattr(Allocator, "pick", lambda *args: picked.append(args) or pick(*args))
    slices = [resource_slice(name, [device("d", serial=name)]) for name in NAMES]
    objects = [device_class(), *slices, resource_claim("p", wish(expression))]
    harness = Harness(nodes=map(make_node, NAMES), objects=objects, check_signatures=False)
    assert fitting(harness, pod_claiming("p")) == want
    assert len(picked) == searches


def any_slice(random, name, **reach):
    def one(number):
        made = device(f"d{number}", serial=f"{name}-{number}", root=f"{name}{random.randrange(2)}")
        if trait == "shared":
            made |= {"allowMultipleAllocations": True, "capacity": {"memory": {"value": "2"}}}
        elif trait == "counters":
            made["consumesCounters"] = [{"counterSet": "card", "counters": {"c": {"value": "1"}}}]
        elif trait == "tainted" and number:
            made["taints"] = [{"key": "broken", "effect": "NoSchedule"}]
        return made

    trait = random.choice(["", "", "shared", "counters", "tainted", "incomplete"])
    slices = 2 if trait == "incomplete" else 1
    made = resource_slice(name, [one(n) for n in range(3)], slices=slices, **reach)
    if trait == "counters":
        made["spec"]["sharedCounters"] = [{"name": "card", "counters": {"c": {"value": "2"}}}]
    return made


def any_claim(random, name):
    def one():
        expressions = [f'{SERIAL} != "{random.choice(NAMES)}-0"'] * random.randrange(2)
        more = [
            {},
            {},
            {"count": 2},
            {"adminAccess": True},
            {"capacity": {"requests": {"memory": "1"}}},
        ]
        return wish(*expressions, **random.choice(more))

    if random.random() < 0.15:
        return resource_claim(name, wish(allocationMode="All"))
    kind = random.choice(["matchAttribute", "distinctAttribute"])
    constraints = [{kind: f"{DRIVER}/root"}] * random.randrange(2)
    return resource_claim(
        name, *(one() for _ in range(random.randint(1, 2))), constraints=constraints
    )


@pytest.mark.parametrize("seed", range(6))
async def test_a_node_gets_the_verdict_that_it_would_alone(seed):
    """The harness asks about each node again, and fails if a verdict differs."""
    random = Random(seed)
    nodes = [make_node(name, labels={"rack": f"r{i % 4}"}) for i, name in enumerate(NAMES)]
    objects = [device_class(), *(any_slice(random, name) for name in NAMES)]
    for rack in ("r0", "r1"):
        term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": [rack]}]}
        objects.append(any_slice(random, rack, nodeSelector={"nodeSelectorTerms": [term]}))
    harness = Harness(nodes=nodes, objects=objects)
    for name in (f"p{i}" for i in range(25)):
        await harness.submit(any_claim(random, name), pod_claiming(name))
    assert 5 < len(harness.bindings) < 25
