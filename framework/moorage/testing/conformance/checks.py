"""The promises. Each is judged by what the plugin answers, so caches and counters do no harm."""

from collections.abc import Iterator
from itertools import product, zip_longest

import numpy as np

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod, placed_on
from moorage.model.status import Code, Status
from moorage.plugin.state import CycleState
from moorage.runtime.profile.faults import PluginError, describe
from moorage.table.nodes import Nodes
from moorage.testing.conformance.bench import Answers, Bench, NonconformanceError

_CROWDS = (1, 12)
_MAX_NODES = 6
_MAX_CLAIMS = 32


def judging_changes_nothing(bench: Bench) -> None:
    """Also meets every score that is out of range, since it judges every variation."""
    seen: dict[str, str] = {}

    def compare(hook: str, pod: Pod) -> None:
        for what, now in _observables(bench, pod):
            if seen.setdefault(what, now) != now:
                raise NonconformanceError(
                    f"{hook} changes {what} while it judges {bench.title(pod)}. Pods and nodes are "
                    "shared: work on a copy, and claim things in reserve."
                )

    bench.after_hook = compare
    first: dict[Pod, Answers] = {}
    for pod in bench.varied_pods():
        compare("a hook", pod)
        first[pod] = bench.judge(pod)
        if pod in bench.pods:
            _expect_same(bench, pod, first[pod], bench.judge(pod), "asked twice")
    for pod, alone in product(bench.pods, _one_by_one(bench)):
        bench.judge(pod, among=alone)
    if all(answers.error for answers in first.values()):
        raise NonconformanceError(
            f"it fails on every sample: {first[bench.pods[0]].error}. If it needs certain labels "
            "or objects, pass pods=, nodes= and objects=."
        )
    backwards = bench.nodes.take(np.arange(len(bench.nodes))[::-1])
    for pod in bench.pods:
        _expect_same(bench, pod, first[pod], bench.judge(pod), "asked again after other pods")
        verdicts = [
            Answers(filter=a.filter) for a in (first[pod], bench.judge(pod, among=backwards))
        ]
        _expect_same(bench, pod, verdicts[0], verdicts[1], "given the nodes in another order")


def signature_covers_all(bench: Bench) -> None:
    """The engine compares each kept answer with a fresh one; this gives it cause to reuse them."""
    if not bench.hooks.get("signature"):
        return
    for pod, alone in product(bench.pods, _one_by_one(bench)):
        bench.judge(pod, signed=True, among=alone)
    for pod in bench.varied_pods():
        try:
            bench.judge(pod, signed=True)
        except NonconformanceError as error:
            raise NonconformanceError(f"{error} This is {bench.title(pod)}.") from None
    for _, crowd in _crowds(bench):
        with bench.placed(crowd):
            for pod in bench.pods:
                bench.judge(pod, signed=True)


def filter_trusts_views(bench: Bench) -> None:
    if not (bench.hooks.get("filter") or bench.hooks.get("filter_nodes")):
        return
    for name, crowd in _crowds(bench):
        before = _real_and_view(bench, name, add=crowd)
        with bench.placed(crowd):
            after = _real_and_view(bench, name, remove=crowd)
        for pod, without, among in zip(bench.pods, before, after, strict=True):
            if without and among and bool(without[0]) != bool(among[0]):
                for (real, view), change in ((without, "added to"), (among, "removed from")):
                    is_final = real and real.code is not Code.UNSCHEDULABLE
                    if bool(view) == bool(real) and not is_final:
                        raise NonconformanceError(
                            f"filter ignores views. Its verdict on {bench.title(pod)} changes when "
                            f"{len(crowd)} pod(s) like {crowd[0].name} are really {change} {name}, "
                            "but not on a view that shows the same, so preemption would go wrong. "
                            "Read pods and totals from its `node` or `nodes` argument rather than "
                            "the handle, or correct what pre_filter stored in add_pod and "
                            "remove_pod."
                        )


def unreserve_undoes_reserve(bench: Bench) -> None:
    """Fills a node with copies of a pod. Rollbacks must not alter what is said on the way."""
    if not (bench.hooks.get("reserve") or bench.hooks.get("unreserve")):
        return
    rollbacks = {
        (): "unreserve does not undo reserve. Give back all that reserve took",
        ("unreserve",): "unreserve does harm when reserve never ran, as after another plugin's "
        "Reserve fails. Record claims by pod.uid, and give back only what is recorded",
        ("reserve", "unreserve", "unreserve"): "unreserve cannot repeat. Record claims by pod.uid, "
        "and forget each as you give it back",
    }
    at_first = {pod: bench.judge(pod) for pod in bench.pods}
    for pod in bench.pods:
        for name in at_first[pod].feasible[:2]:
            expected = _fill(bench, pod, name, (), rollbacks[()])
            for other, want in at_first.items():
                if want != (got := bench.judge(other)):
                    raise NonconformanceError(
                        f"{rollbacks[()]}. Around a rollback of {bench.title(pod)} on {name}, "
                        f"{bench.title(other)} first got {_difference(want, got)}."
                    )
            for hooks, fault in rollbacks.items():
                steps = zip_longest(expected, _fill(bench, pod, name, hooks, fault))
                for claims, (before, after) in enumerate(steps):
                    if before != after:
                        raise NonconformanceError(
                            f"{fault}. With {claims} like it reserved on {name}, "
                            f"{bench.title(pod)} first got {_difference(before, after)}."
                        )


CHECKS = (
    judging_changes_nothing,
    signature_covers_all,
    filter_trusts_views,
    unreserve_undoes_reserve,
)


def _observables(bench: Bench, pod: Pod) -> Iterator[tuple[str, str]]:
    yield f"the pod {pod.key}", _contents(pod)
    for node in bench.nodes:
        fields = node.raw, node.labels, node.allocatable, node.requested, node.taints
        yield f"the node {node.name}", repr((fields, node.unschedulable, list(node.pods)))
        for other in node.pods:
            yield f"the pod {other.key}", _contents(other)
    yield "the nominations", repr([bench.handle.nominated_node(each) for each in bench.pods])


def _contents(pod: Pod) -> str:
    return repr((pod.raw, pod.labels, pod.requests, pod.priority, pod.node_name))


def _expect_same(bench: Bench, pod: Pod, first: Answers, second: Answers, when: str) -> None:
    if first != second:
        raise NonconformanceError(
            f"judging a pod changes later answers. When {when}, {bench.title(pod)} first got "
            f"{_difference(first, second)}. A pod is judged many times and may never "
            "be placed: claim things in reserve, and take chance from handle.random."
        )


def _difference(first: Answers | None, second: Answers | None) -> str:
    before, after = vars(first or Answers()), vars(second or Answers())
    hook = next((key for key in before if key != "state" and before[key] != after[key]), "filter")
    one, other = before[hook], after[hook]
    if isinstance(one, dict) and one != other:
        name = next(n for n in one | other if one.get(n, ...) != other.get(n, ...))
        one, other, hook = one.get(name), other.get(name), f"{hook} on {name}"
    return f"{_shown(one)} from {hook}, but then {_shown(other)}"


def _shown(answer: object) -> str:
    return f"{answer.code.value} ({answer.message})" if isinstance(answer, Status) else repr(answer)


def _one_by_one(bench: Bench) -> list[Nodes]:
    return [bench.nodes.take(np.array([at])) for at in range(min(len(bench.nodes), _MAX_NODES))]


def _crowds(bench: Bench) -> Iterator[tuple[str, list[Pod]]]:
    """Nodes, each with bound pods that are not on it yet. Its own are taken off to be one more."""
    for name in bench.nodes.names[:_MAX_NODES]:
        for pod, size in product(bench.pods, _CROWDS):
            yield name, [placed_on(bench.copy_of(pod, f"c{n}"), name) for n in range(size)]
        if residents := [pod for pod in _node(bench, name).pods if not pod.placeholder]:
            bench.take_off(residents)
            yield name, residents


def _node(bench: Bench, name: str) -> NodeInfo:
    node = bench.handle.node(name)
    assert node
    return node


def _real_and_view(
    bench: Bench, name: str, **change: list[Pod]
) -> list[list[Status | None] | None]:
    node = _node(bench, name)
    return [bench.verdicts_on(pod, [node, node.view(**change)]) for pod in bench.pods]


def _fill(bench: Bench, pod: Pod, name: str, hooks: tuple[str, ...], fault: str) -> list[Answers]:
    """The answers as claims pile up. Before each, another attempt runs `hooks` and rolls back."""

    def run(hook: str, state: CycleState, claimant: Pod) -> object:
        call = bench.hooks.get(hook)
        try:
            if hook == "reserve":
                return bench.call(hook, call, state, claimant, name)
            return call and call(state, claimant, name)
        except PluginError as error:
            return str(error)
        except Exception as error:
            if hook == "reserve":
                raise
            raise NonconformanceError(f"{fault}. It raised {describe(error)}.") from error

    story: list[Answers] = []
    held: list[tuple[CycleState, Pod]] = []
    for number in range(_MAX_CLAIMS):
        rival = bench.copy_of(pod, f"rival{number}")
        if hooks and name in (attempt := bench.judge(rival)).feasible:
            bench.assume(attempt.state, rival, name)
            for hook in hooks:
                run(hook, attempt.state, rival)
            bench.cache.ledger.remove(rival.uid)
        claimant = bench.copy_of(pod, f"r{number}") if number else pod
        story.append(answers := bench.judge(claimant, signed=True))
        if name not in answers.feasible:
            break
        bench.assume(answers.state, claimant, name)
        held.append((answers.state, claimant))
        answers.reserve = run("reserve", answers.state, claimant)
        if answers.reserve is not None:
            break
    for state, claimant in reversed(held):
        for _ in range(max(hooks.count("unreserve"), 1)):
            run("unreserve", state, claimant)
        bench.cache.ledger.remove(claimant.uid)
    return story
