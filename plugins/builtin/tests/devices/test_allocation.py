"""Which devices a claim gets, or why it gets none."""

import asyncio
import subprocess
import sys
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.testing import Harness, make_node
from plugins.builtin.tests.devices.builders import (
    ATTRIBUTES,
    DRIVER,
    device,
    device_class,
    devices_of,
    pod_claiming,
    resource_claim,
    resource_slice,
    wish,
)

CANNOT = "cannot allocate all claims"
SAME_NUMA = [{"matchAttribute": f"{DRIVER}/numa"}]
MEMORY, FIRMWARE = f'device.capacity["{DRIVER}"].memory', f"{ATTRIBUTES}.firmware"
MIXED = [
    device("t0", model="t4", numa=0),
    device("a0", model="a100", numa=0),
    device("a1", model="a100", numa=1),
    device("t1", model="t4", numa=1),
    device("a2", model="a100", numa=1),
]
A100, T4 = f'{ATTRIBUTES}.model == "a100"', f'{ATTRIBUTES}.model == "t4"'


async def outcome(devices, *requests, args=None, counters=(), **fields):
    """The names of the devices that the claim gets on one node, or else the pod's message."""
    claim = resource_claim("job", *requests, **fields)
    offered = resource_slice("n1", devices, nodeName="n1", sharedCounters=list(counters))
    objects = [device_class(), offered, claim]
    args = {"DynamicResources": args or {}}
    harness = Harness(
        "DynamicResources", defaults=False, nodes=[make_node()], objects=objects, args=args
    )
    await harness.submit(pod_claiming("job"))
    got = devices_of(harness.cluster.find("ResourceClaim", "job", "default"))
    assert bool(got) == bool(harness.bindings)
    return [name.removeprefix("n1/") for name in got] or harness.message("job")


@pytest.mark.parametrize(
    ("requests", "constraints", "want"),
    [
        pytest.param([wish(count=2)], [], ["t0", "a0"], id="first fit"),
        pytest.param([wish(A100, allocationMode="All")], [], ["a0", "a1", "a2"], id="all"),
        pytest.param([wish(), wish(T4, count=2)], [], ["a0", "t0", "t1"], id="backtracks"),
        pytest.param([wish(A100, count=2)], SAME_NUMA, ["a1", "a2"], id="matchAttribute"),
        pytest.param([[wish(T4, count=3), wish(A100)]], [], ["a0"], id="second choice"),
        pytest.param(
            [[wish(T4, count=2), wish(A100)], wish(T4)], [], ["a0", "t0"], id="choice is revised"
        ),
        pytest.param(
            [wish(T4), wish(A100, count=2)],
            [SAME_NUMA[0] | {"requests": ["r1"]}],
            ["t0", "a1", "a2"],
            id="constraint on one request",
        ),
        pytest.param(
            [[wish("false"), wish(T4, allocationMode="All")]],
            [],
            ["t0", "t1"],
            id="falls back to all",
        ),
        pytest.param(
            [[wish(count=9), wish(T4, allocationMode="All")]],
            [],
            ["t0", "t1"],
            id="falls back to all from a larger count",
        ),
        pytest.param(
            [wish(count=2)], [{"distinctAttribute": f"{DRIVER}/numa"}], ["t0", "a1"], id="distinct"
        ),
    ],
)
async def test_devices_are_chosen(requests, constraints, want):
    assert await outcome(MIXED, *requests, constraints=constraints) == want


@pytest.mark.parametrize(
    ("requests", "constraints", "words"),
    [
        pytest.param([wish(count=6)], [], CANNOT, id="too few"),
        pytest.param([wish("false", allocationMode="All")], [], CANNOT, id="all of none"),
        pytest.param([wish(count=33)], [], "exceeds the claim limit of 32", id="too many"),
        pytest.param(
            [wish(allocationMode="All")], SAME_NUMA, "constraint would not be", id="all, unlike"
        ),
        pytest.param(
            [wish(deviceClassName="tpu")], [], "r0: device class tpu does not exist", id="no class"
        ),
        pytest.param([wish(allocationMode="Some")], [], "unsupported count mode Some", id="mode"),
        pytest.param(
            [wish(derivedAttributes=[{"name": "a"}])],
            [],
            "request r0: the field derivedAttributes is not supported",
            id="newer request",
        ),
        pytest.param([wish()], [{"nearAttribute": "a/b"}], "nearAttribute", id="newer constraint"),
        pytest.param([wish('"a".find("(") == ""')], [], "invalid regular", id="bad pattern"),
        pytest.param([wish('ip("1.2.3").family() == 4')], [], "CEL runtime error", id="bad ip"),
        pytest.param([wish(f'{MEMORY} >= quantity("4Gi")')], [], "a.compareTo(", id="quantity >="),
        pytest.param([wish(f'{MEMORY} != "4Gi"')], [], "for != on a quantity", id="quantity, text"),
        pytest.param([wish(f'{FIRMWARE} < semver("8.0.0")')], [], "compile error", id="version <"),
        pytest.param([wish("1 +")], [], "selector #0: CEL compile error", id="syntax"),
        pytest.param([wish(f"{ATTRIBUTES}.nope")], [], "CEL runtime error", id="missing attribute"),
        pytest.param([wish(f"{ATTRIBUTES}.model")], [], "type string, not bool", id="not a bool"),
        pytest.param([wish('sign(quantity("x")) == 1')], [], "not a quantity", id="bad quantity"),
        pytest.param(
            [wish('quantity("1").isLessThan(semver("1.0.0"))')], [], "no such overload", id="mixed"
        ),
        pytest.param(
            [wish("lists.range(999).all(a, lists.range(999).all(b, true))")],
            [],
            "budget exceeded",
            id="endless",
        ),
    ],
)
async def test_pod_stays_pending_and_says_why(requests, constraints, words):
    assert words in await outcome(MIXED, *requests, constraints=constraints)


@pytest.mark.parametrize(
    ("newer", "named"),
    [
        ({"nodeAllocatableResources": {"cpu": {"mapping": {}}}}, "nodeAllocatableResources"),
        ({"attributes": {"speed": {"float": 1.5}}}, "attributes[speed]"),
        ({"capacity": {"memory": {"value": "1", "overcommit": 2}}}, "overcommit"),
    ],
)
async def test_device_that_we_cannot_judge_is_never_allocated(newer, named):
    devices = [device("odd") | newer, device("plain")]
    assert await outcome(devices, wish()) == ["plain"]
    for more in (wish(count=2), wish(allocationMode="All")):
        assert f"unsupported field {named}" in await outcome(devices, more)


async def test_a_version_is_not_compared_with_text():
    devices = [{"name": "d", "attributes": {"firmware": {"version": "1.2.3"}}}]
    assert "no such overload" in await outcome(devices, wish(f'{FIRMWARE} == "1.2.3"'))
    assert await outcome(devices, wish(f'{FIRMWARE} == "1.2.3" || true')) == ["d"]


async def test_pool_with_a_name_twice_is_not_used():
    assert "n1 is currently invalid: duplicate device name d" in await outcome([device("d")] * 2)


@pytest.mark.parametrize(
    ("rule", "want"),
    [("matchAttribute", ["d0", "d1", "d3"]), ("distinctAttribute", ["d1", "d2", "d4"])],
)
async def test_constraints_compare_list_attributes_as_sets(rule, want):
    lists = [{"ints": [0, 1, 2, 3]}, {"ints": [1, 2]}, {"ints": [0]}, {"int": 2}, {"ints": [3]}]
    devices = [{"name": f"d{n}", "attributes": {"numa": one}} for n, one in enumerate(lists)]
    assert await outcome(devices, wish(count=3), constraints=[{rule: f"{DRIVER}/numa"}]) == want


@pytest.mark.parametrize(
    "expression",
    [
        f'{MEMORY} == quantity("40960Mi") && {MEMORY} != quantity("40G")',
        f'{MEMORY}.compareTo(quantity("40G")) == 1 && {MEMORY}.isLessThan(quantity("1Ti"))',
        f'{MEMORY}.sub(quantity("39Gi")).add(1).asInteger() == 1073741825',
        '!quantity("1500m").isInteger() && quantity("1500m").asApproximateFloat() == 1.5',
        'sign(quantity("-1k")) == -1 && isQuantity("1Gi") && !isQuantity("1GB")',
        f'{FIRMWARE}.isGreaterThan(semver("1.9.0")) && {FIRMWARE}.isLessThan(semver("1.10.2"))',
        f"[{FIRMWARE}.major(), {FIRMWARE}.minor(), {FIRMWARE}.patch()] == [1, 10, 2]",
        'semver("1.0.0+a") == semver("v01.0", true) && !isSemver("v1") && isSemver("v1", true)',
        'device.attributes["unknown.io"].size() == 0 && !("unknown.io" in device.attributes)',
        'device.attributes["other.io"].fast && !has(device.capacity["other.io"].memory)',
        f'cel.bind(a, {ATTRIBUTES}, a.?missing.orValue(3) == 3 && a.model.matches("^a[0-9]+$"))',
        f'{ATTRIBUTES}.exists(name, value, value == "a100") && sets.contains([1, 2], [1])',
        '".attributes[".size() == 12 // it\'s text, and so is .attributes[',
        "[1, 2].isSorted() && [1, 2].sum() == 3 && [2, 1].min() == 1 && [1, 2].max() == 2",
        'cel.bind(a, device.attributes, !has(a["x.example"].foo))',
        f'{ATTRIBUTES}.zones.includes(1) && {ATTRIBUTES}.model.includes("a100")',
        "![1].includes(true) && [1].indexOf(2) == -1",
        f'{ATTRIBUTES}.zones.indexOf(1) == 1 && ["a", "a"].lastIndexOf("a") == 1',
        f'{ATTRIBUTES}.model.indexOf("0") == 2 && "a100".lastIndexOf("0", 2) == 2',
        f'{ATTRIBUTES}.model.find("([0-9])+") == "100" && "a".find("b") == ""',
        '"1 22 3".findAll("[0-9]+") == ["1", "22", "3"] && "1 2".findAll("[0-9]", 1) == ["1"]',
        'isIP("::1") && !isIP("01.2.3.4") && !isIP("::ffff:1.2.3.4") && !ip.isCanonical("::A")',
        'ip("::1").isLoopback() && ip("10.0.0.1").isGlobalUnicast() && ip("::").family() == 6',
        'ip("ff02::1").isLinkLocalMulticast() && ip("169.254.0.1").isLinkLocalUnicast()',
        'isCIDR("10.0.0.1/8") && !isCIDR("10.0.0.1") && cidr("10.0.0.0/8").containsIP("10.1.1.1")',
        'cidr("10.0.0.0/8").containsCIDR(cidr("10.1.0.0/16"))',
        '!cidr("::/0").containsIP("1.1.1.1") && cidr("::/0").prefixLength() == 0',
        'string(cidr("10.0.0.1/8").masked()) == "10.0.0.0/8" && cidr("::1/9").ip() == ip("::1")',
        'cel.bind(u, url("https://[::1]:80/a b?k=1&k=2"), u.getHostname() + u.getPort() == "::180"'
        ' && u.getEscapedPath() == "/a%20b" && u.getQuery() == {"k": ["1", "2"]}) && !isURL("a/b")',
        f"!format.dns1123Label().validate(({ATTRIBUTES}.model)).hasValue()",
        'format.named("uuid").value().validate(")").hasValue() && !format.named("x").hasValue()',
        "!device.allowMultipleAllocations",
        f'{MEMORY}.asApproximateFloat() > 1 && ip.isCanonical("::1") && !isURL("/%zz")',
    ],
)
async def test_cel_has_what_kubernetes_adds(expression):
    gpu = device("gpu", model="a100", **{"other.io/fast": True})
    gpu["attributes"]["firmware"] = {"version": "1.10.2-rc.1"}
    gpu["attributes"]["zones"] = {"ints": [0, 1]}
    gpu["capacity"] = {"memory": {"value": "40Gi"}}
    assert await outcome([gpu], wish(expression)) == ["gpu"]
    assert CANNOT in await outcome([gpu], wish(f"!({expression}\n)"))


def test_cel_is_not_loaded_until_a_selector_needs_it():
    script = (
        "import sys; from moorage.testing import Harness, make_node, make_pod;"
        "Harness(nodes=[make_node()]).explain(make_pod());"
        "print({'cel_expr_python', 'semver'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


async def test_hopeless_search_over_like_devices_ends_without_the_timeout():
    requests = [wish(count=16), wish(count=15)]
    assert CANNOT in await outcome(30, *requests, args={"filterTimeout": "0s"})


@pytest.mark.parametrize("pairs_together", [True, False])
@pytest.mark.parametrize(
    ("gpus", "nics", "fits"),
    [
        pytest.param(range(11), range(12), False, id="one too few"),
        pytest.param(range(12), range(1, 13), False, id="one has no partner"),
        pytest.param([0, 0, *range(1, 11)], [*range(11), 1], False, id="uneven"),
        pytest.param(range(13), range(1, 13), True, id="the first has no partner"),
    ],
)
async def test_pairs_on_one_root_each_are_not_tried_in_every_order(
    gpus, nics, fits, pairs_together
):
    devices = [device(f"gpu{n}", kind="gpu", root=root) for n, root in enumerate(gpus)]
    devices += [device(f"nic{n}", kind="nic", root=root) for n, root in enumerate(nics)]
    kinds = ["gpu", "nic"] * 12 if pairs_together else ["gpu"] * 12 + ["nic"] * 12
    names = [[f"r{n}" for n, one in enumerate(kinds) if one == kind] for kind in ("gpu", "nic")]
    got = await outcome(
        devices,
        *(wish(f'{ATTRIBUTES}.kind == "{kind}"') for kind in kinds),
        constraints=[
            {"matchAttribute": f"{DRIVER}/root", "requests": list(pair)}
            for pair in zip(*names, strict=True)
        ],
        args={"filterTimeout": "0s"},
    )
    assert [name[:3] for name in got] == kinds if fits else CANNOT in got


async def test_hard_search_times_out_and_an_easy_node_is_still_found():
    # Each device is in a different mix of requests, so that no two are interchangeable.
    requests = [wish(f"{ATTRIBUTES}.n / {2**bit} % 2 == 0", count=6) for bit in range(5)]
    # With a last request and spare devices for it, a count does not show that it is hopeless.
    requests.append(wish(f"{ATTRIBUTES}.n == 31"))
    spare = [device(f"spare{n}", n=31) for n in range(2)]
    hard = resource_slice("n1", [*(device(f"d{n}", n=n) for n in range(29)), *spare])
    objects = [device_class(), hard, resource_claim("job", *requests)]
    harness = Harness(
        nodes=[make_node("n1"), make_node("n2")],
        objects=objects,
        args={"DynamicResources": {"filterTimeout": "500ms"}},
        check_signatures=False,
    )
    await harness.submit(pod_claiming("job"))
    assert "1 timed out trying to allocate devices" in harness.message("job")

    await harness.submit(resource_slice("n2", [*(device(f"d{n}", n=0) for n in range(30)), *spare]))
    await harness.advance(1)
    assert harness.bindings == {"job": "n2"}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("filterTimeout", "-1s", "zero or positive"),
        ("filterTimeout", "10", "a duration"),
        ("bindingTimeout", "0s", "at least 1s"),
    ],
)
def test_bad_timeout_is_refused(name, value, words):
    with pytest.raises(Exception, match=f"{name}.*{words}"):
        Harness(args={"DynamicResources": {name: value}})


kinds = st.integers(0, 2)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(st.tuples(kinds, st.integers(0, 1)), min_size=4, max_size=7),
    st.lists(st.tuples(st.sets(kinds, min_size=2), st.integers(1, 2)), min_size=2, max_size=3),
    st.sets(st.integers(0, 1)),
)
def test_search_finds_the_first_solution_that_brute_force_does(traits, wanted, constrained):
    def solves(picks):
        used = [at for pick in picks for at in pick]
        numas = {traits[at][1] for number in constrained for at in picks[number]}
        return len(set(used)) == len(used) and len(numas) <= 1

    per_request = [
        combinations([at for at, (kind, _) in enumerate(traits) if kind in allowed], count)
        for allowed, count in wanted
    ]
    first = next(filter(solves, product(*per_request)), None)
    devices = [device(f"d{at}", kind=kind, numa=numa) for at, (kind, numa) in enumerate(traits)]
    requests = [wish(f"{ATTRIBUTES}.kind in {sorted(ks)}", count=count) for ks, count in wanted]
    names = [f"r{number}" for number in constrained]
    constraints = [SAME_NUMA[0] | {"requests": names}] if names else []
    got = asyncio.run(outcome(devices, *requests, constraints=constraints))
    assert got == [f"d{at}" for pick in first for at in pick] if first else CANNOT in got


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(
        st.tuples(st.booleans(), st.integers(0, 2), st.integers(0, 1)), min_size=3, max_size=5
    ),
    st.lists(st.tuples(st.integers(1, 2), st.integers(1, 3)), min_size=3, max_size=4),
    st.sampled_from(["", "matchAttribute", "distinctAttribute"]),
)
def test_search_with_counters_and_shares_agrees_with_brute_force(traits, wanted, rule):
    """Each device has a capacity of 4, and draws on one counter of 4."""

    def solves(picks):
        asked = {}
        for pick, (_, amount) in zip(picks, wanted, strict=True):
            for at in pick:
                asked.setdefault(at, []).append(amount)
        numas = [traits[at][2] for pick in picks[1:3] for at in pick]
        return (
            all(sum(all_) <= 4 if traits[at][0] else len(all_) == 1 for at, all_ in asked.items())
            and sum(traits[at][1] for at in asked) <= 4
            and (not rule or len(set(numas)) == (1 if rule == "matchAttribute" else len(numas)))
        )

    def described(at, is_shared, cost, numa):
        use = {"counterSet": "card", "counters": {"c": {"value": str(cost)}}}
        return device(f"d{at}", numa=numa) | {
            "allowMultipleAllocations": is_shared,
            "capacity": {"m": {"value": "4"}},
            "consumesCounters": [use] if cost else [],
        }

    per_request = [combinations(range(len(traits)), count) for count, _ in wanted]
    first = next(filter(solves, product(*per_request)), None)
    got = asyncio.run(
        outcome(
            [described(at, *one) for at, one in enumerate(traits)],
            *(wish(count=count, capacity={"requests": {"m": str(m)}}) for count, m in wanted),
            counters=[{"name": "card", "counters": {"c": {"value": "4"}}}],
            constraints=[{rule: f"{DRIVER}/numa", "requests": ["r1", "r2"]}] if rule else [],
        )
    )
    assert got == [f"d{at}" for pick in first for at in pick] if first else CANNOT in got
