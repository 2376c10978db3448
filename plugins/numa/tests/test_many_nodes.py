"""Nodes are judged together, and each must get the answer that it would get alone."""

from random import Random

import pytest

from moorage.testing import make_pod
from plugins.numa.tests.topologies import (
    GPU,
    PLUGIN,
    binding,
    cnr,
    container,
    exclusive,
    guaranteed,
    harness,
    message,
    node,
    nrt,
    shared,
)

STRATEGIES = ("LeastAllocated", "MostAllocated", "BalancedAllocation", "LeastNUMANodes")
NUMA_NUMBER = {"katalyst.kubewharf.io/cpu_enhancement": '{"katalyst.kubewharf.io/numa_number":"2"}'}
NAMES = [f"n{i}" for i in range(40)]


def reports(random):
    """Of two kinds, so that many nodes differ only in their amounts."""

    def amounts(unit, *sizes):
        size = random.choice(sizes)
        return f"{size}{unit}", f"{random.choice([size, random.randint(0, size)])}{unit}"

    def kind():
        count, katalyst = random.choice([1, 2, 2, 3, 4]), random.random() < 0.35
        if katalyst:
            policy = random.choice(["NumericContainerLevel", "SingleNUMANodeContainerLevel"])
            return cnr, count, {"policy": policy}
        policy = random.choice(["single-numa-node", "restricted", "restricted", "none"])
        return nrt, count, {"policy": policy, "scope": random.choice(["pod", "container", None])}

    def report(name, build, count, settings):
        zones = [
            {"cpu": amounts("", 4, 8, 8), "memory": amounts("Gi", 4, 6), GPU: amounts("", 2)}
            | {"hugepages-2Mi": amounts("Gi", 1, 2)}
            for _ in range(count)
        ]
        return build(*zones, name=name, **settings)

    kinds = kind(), kind()
    return [report(name, *random.choice(kinds)) for name in NAMES[1:]]


def any_pod(random, name, **more):
    cpus = [random.choice([1, 2, 3, 5, 9, "500m"]) for _ in range(random.choice([1, 1, 2, 3]))]
    extra = random.choice([{}, {}, {GPU: 1}, {GPU: 3}, {"hugepages-2Mi": "2Gi"}])
    more["resources"] = {"memory": f"{random.choice([1, 1, 2, 5, 7])}Gi"} | extra
    if random.random() < 0.3:
        sidecar = random.random() < 0.3
        more["initContainers"] = [container(random.randint(1, 6), "init", sidecar=sidecar)]
    build = random.choice([guaranteed, guaranteed, binding, binding, shared, exclusive])
    if build is binding and random.random() < 0.3:
        more["annotations"] = NUMA_NUMBER
    return build(name, *cpus, **more)


def cluster(random):
    residents = [any_pod(random, f"r{i}", node=random.choice(NAMES)) for i in range(30)]
    ordinary = [make_pod(f"o{name}", cpu=random.randint(0, 12), node=name) for name in NAMES]
    return [*reports(random), *residents, *ordinary]


@pytest.mark.parametrize("seed", range(12))
def test_a_node_is_judged_as_if_it_were_alone(seed):
    random = Random(seed)
    h = harness(*cluster(random), nodes=NAMES, scoringStrategy={"type": STRATEGIES[seed % 4]})
    for number in range(12):
        pod = any_pod(random, f"p{number}")
        # The harness asks Filter about each node again, and fails if an answer differs.
        feasible = h.explain(pod).feasible
        for name in random.sample(sorted(feasible), min(3, len(feasible))):
            pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": name}
            assert h.scores(pod, PLUGIN) == {name: feasible[name].get(PLUGIN, 0)}


def test_amounts_beyond_an_int64_are_exact():
    zones = {
        name: {"cpu": 8, "memory": ("6Ei", free)} for name, free in [("a", "4Ei"), ("b", "1Ei")]
    }
    h = harness(*(nrt(zone, zone, name=name) for name, zone in zones.items()), nodes="ab")
    for name in zones:
        h.cluster.apply(node(name, memory="7Ei"))
    assert h.scores(guaranteed("p", 2, resources={"memory": "2Ei"}), PLUGIN) == {
        "a": (75 + 50) // 2
    }


def test_a_pod_may_have_64_containers():
    def of(count):
        containers = [container(1, f"c{i}", memory=f"{2**20 + i**3}") for i in range(count)]
        return make_pod(containers=containers)

    h = harness(nrt(32, 32, name="a"), nrt(32, 31, name="b"), nodes="ab")
    assert list(h.explain(of(64)).feasible) == ["a"]
    assert message(h, of(65), "a") == "pod has 65 containers; moorage aligns at most 64"
