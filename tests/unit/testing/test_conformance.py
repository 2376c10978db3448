"""The conformance check against plugins with one fault each, and their sound relatives."""

from collections import Counter

import pytest

from moorage import Args, Plugin, Signature, Status, hookimpl
from moorage.testing import check_plugin, make_node, make_pod

NO = Status.unschedulable("no")
SEAT = "example.com/seat"


class LabelsTheNode(Plugin):
    @hookimpl
    def filter(self, node):
        node.labels["seen"] = "yes"


class EditsThePod(Plugin):
    @hookimpl
    def pre_filter(self, pod):
        pod.spec["containers"][0]["image"] = "mine"


class SpendsInScore(Plugin):
    @hookimpl
    def score(self, node):
        node.requested["cpu"] = node.requested.get("cpu", 0) + 1
        return 1


class ClaimsInFilter(Plugin):
    def __init__(self):
        self.used = Counter()

    @hookimpl
    def filter(self, node):
        self.used[node.name] += 1
        return NO if self.used[node.name] > 20 else None


class ScoresFreeCpus(Plugin):
    @hookimpl
    def score(self, node):
        return node.free("cpu") // 1000


class NormalizesFreeCpus(ScoresFreeCpus):
    @hookimpl
    def normalize_score(self, scores):
        return scores * 100 // max(scores.max(), 1)


class ScoresBelowZero(Plugin):
    @hookimpl
    def score_nodes(self, nodes):
        return 1 - nodes.requested("pods")


class ScoresFractions(Plugin):
    @hookimpl
    def score(self):
        return 0.5


class NeedsItsLabel(Plugin):
    @hookimpl
    def filter(self, pod):
        return NO if pod.labels[SEAT] == "1" else None


class Unsound(Plugin):
    @hookimpl
    def signature(self, pod):
        return Signature(pod.labels.get("pool"), reads_pods=False)


class ForgetsAnAnnotation(Unsound):
    @hookimpl
    def filter(self, pod, node):
        return NO if pod.annotations.get("example.com/tier") == "gold" else None


class ForgetsRequests(Unsound):
    @hookimpl
    def score(self, pod, node):
        return (node.allocatable["cpu"] > 2 * pod.requests.get("cpu", 0)) * 100


class ForgetsTheNamespace(Unsound):
    @hookimpl
    def score(self, pod):
        return len(pod.namespace)


class ForgetsTheNodesPods(Unsound):
    @hookimpl
    def filter(self, node):
        return NO if len(node.pods) > 10 else None


class ComparesNodesUnderASignature(Unsound):
    @hookimpl
    def pre_score(self, state, nodes):
        state[self] = int(nodes.allocatable("cpu").max())

    @hookimpl
    def score(self, state, node):
        return node.allocatable["cpu"] * 100 // state[self]


class AsksTheHandle(Plugin):
    @hookimpl
    def filter(self, node):
        return NO if len(self.handle.node(node.name).pods) > 4 else None


class CountsInPreFilter(Plugin):
    @hookimpl
    def pre_filter(self, state):
        state[self] = {node.name: len(node.pods) for node in self.handle.nodes}

    @hookimpl
    def filter(self, state, node):
        return NO if state[self][node.name] > 4 else None


class CorrectsItsCounts(CountsInPreFilter):
    @hookimpl
    def add_pod(self, state, node):
        state[self][node.name] += 1

    @hookimpl
    def remove_pod(self, state, node):
        state[self][node.name] -= 1


class Seats(Plugin):
    def __init__(self):
        self.used, self.holders, self.calls = Counter(), set(), 0

    @hookimpl
    def filter(self, pod, node):
        return NO if SEAT in pod.labels and self.used[node.name] >= 3 else None

    @hookimpl
    def reserve(self, pod, node_name):
        self.calls += 1
        if SEAT in pod.labels:
            self.holders.add(pod.uid)
            self.used[node_name] += 1

    @hookimpl
    def unreserve(self, pod, node_name):
        if pod.uid in self.holders:
            self.holders.remove(pod.uid)
            self.used[node_name] -= 1


class Leaks(Seats):
    @hookimpl
    def unreserve(self):
        pass


class GivesBackWhatItNeverTook(Seats):
    @hookimpl
    def unreserve(self, pod, node_name):
        self.used[node_name] -= SEAT in pod.labels


class GivesBackTwice(Seats):
    @hookimpl
    def unreserve(self, pod, node_name):
        self.used[node_name] -= pod.uid in self.holders


class RaisesWithoutReserve(Seats):
    @hookimpl
    def unreserve(self, pod, node_name):
        if SEAT in pod.labels:
            self.holders.remove(pod.uid)
            self.used[node_name] -= 1


class CachesAndCounts(Plugin):
    def __init__(self):
        self.sizes, self.calls = {}, 0

    @hookimpl
    def filter(self, state, pod, node):
        self.calls += 1
        size = state[self, node.name] = self.sizes.setdefault(node.name, len(node.name))
        return NO if size < int(pod.labels.get(SEAT, 0)) else None

    @hookimpl
    def score(self):
        return self.handle.random.randrange(101)


FAULTS = {
    LabelsTheNode: "filter changes the node sample-bare",
    EditsThePod: "pre_filter changes the pod default/sample-plain",
    SpendsInScore: "score changes the node",
    ClaimsInFilter: "judging a pod changes later answers.*claim things in reserve",
    ScoresFreeCpus: "score 127 is outside 0 to 100.*normalize_score",
    ScoresBelowZero: "score -1 is outside 0 to 100",
    ScoresFractions: "a score is an integer, not 0.5",
    NeedsItsLabel: "filter fails for the pod default/sample-plain: KeyError",
    ForgetsAnAnnotation: "signature misses.*annotations set to 'gold'",
    ForgetsRequests: "signature misses",
    ForgetsTheNamespace: "signature misses.*metadata.namespace",
    ForgetsTheNodesPods: "signature misses.*reads_pods must be True",
    ComparesNodesUnderASignature: "signature misses",
    AsksTheHandle: "filter ignores views",
    CountsInPreFilter: "filter ignores views.*add_pod",
    Leaks: "unreserve does not undo reserve",
    GivesBackWhatItNeverTook: "unreserve does harm when reserve never ran",
    GivesBackTwice: "unreserve cannot repeat",
    RaisesWithoutReserve: "reserve never ran.*KeyError",
}


@pytest.mark.parametrize("plugin", FAULTS)
def test_a_fault_is_found_with_no_input(plugin):
    with pytest.raises(AssertionError, match=f"^{plugin.__name__}: .*{FAULTS[plugin]}"):
        check_plugin(plugin)


@pytest.mark.parametrize("plugin", [NormalizesFreeCpus, CorrectsItsCounts, Seats, CachesAndCounts])
def test_a_sound_plugin_passes(plugin):
    check_plugin(plugin)


class ScaleArgs(Args):
    factor: int


class Scales(Plugin):
    args: ScaleArgs

    @hookimpl
    def score(self, pod, node):
        return len(pod.spec.get("volumes", ())) * len(node.taints) * self.args.factor


async def test_the_authors_samples_reach_further_also_from_an_async_test():
    samples = {
        "pods": [make_pod(volumes=[{"name": "tmp", "emptyDir": {}}])],
        "nodes": [make_node(taints=[{"key": "old", "effect": "PreferNoSchedule"}])],
    }
    check_plugin(Scales, args={"factor": 100}, **samples)
    with pytest.raises(AssertionError, match="score 101"):
        check_plugin(Scales, args={"factor": 101}, **samples)
