"""A still cluster in which one plugin's hooks are called one at a time."""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from moorage.model.errors import MisuseError
from moorage.model.node import NodeInfo
from moorage.model.objects import Obj
from moorage.model.pod import Pod, placed_on
from moorage.model.status import Code, Status
from moorage.plugin.base import Plugin
from moorage.plugin.records import Placement
from moorage.plugin.state import CycleState
from moorage.runtime.decide.cycle import ALL_NODES, Cycle
from moorage.runtime.decide.filter import filter_nodes, pre_filter, verdicts
from moorage.runtime.decide.score import weighted_scores
from moorage.runtime.profile.calls import Call, Calls
from moorage.runtime.profile.faults import BadResultError, BadScoreError, PluginError, describe
from moorage.runtime.profile.hooks import Hook, Hooks
from moorage.runtime.profile.rules import Rule
from moorage.table.nodes import Nodes, rows_of
from moorage.testing.conformance.samples import BARE_NODE, Samples, variations
from moorage.testing.harness import Harness

_RANGE_ADVICE = " Return an integer from 0 to 100, or bring it into that range in normalize_score."


class NonconformanceError(Exception):
    """What the plugin did, and what to do about it."""


@dataclass
class Answers:
    """What the plugin says of a pod. A node that a hook was not asked about is missing."""

    pre_filter: object = None
    filter: dict[str, Status | None] = field(default_factory=dict)
    score: dict[str, int] = field(default_factory=dict)
    reserve: object = None
    feasible: list[str] = field(default_factory=list)
    error: str = ""
    state: CycleState = field(default_factory=CycleState, compare=False)


class _Unsigned(Calls):
    def get(self, hook: str) -> Call | None:
        return None if hook == "signature" else super().get(hook)


class Bench(Harness):
    """The plugin is in the default profile, so that it scores only the nodes that a pod fits."""

    def __init__(self, plugin: type[Plugin] | str, args: Obj | None, samples: Samples) -> None:
        self.name = name = plugin if isinstance(plugin, str) else plugin.__name__
        super().__init__(plugin, objects=samples.cluster, args={name: args} if args else None)
        self.samples = samples
        self.pods: list[Pod] = []
        self.after_hook: Callable[[str, Pod], None] = lambda hook, pod: None
        self.cache = self._scheduler.cache
        self._profile = profile = next(iter(self._scheduler.profiles.values()))
        self.hooks = Calls(self.plugin(name))
        self._signed = profile.rules[name]
        self._unsigned = Rule(_Unsigned(self.plugin(name)), None, profile.observer)
        self._realistic: set[str] = set()
        self._titles: dict[str, str] = {}
        self._prefetched: dict[str, CycleState] = {}

    async def open(self) -> None:
        """Let background work start, then add the pending pods, which are never scheduled."""
        await self.settle()
        for obj in (*self.samples.given, *self.samples.made_up):
            self.pods.append(Pod(self.cluster.apply(obj)))
        self.clock.move_to(self.clock.now())
        given_and_plain = self.pods[: len(self.samples.given) + 1]
        self._realistic = {pod.uid for pod in given_and_plain}
        await self._driver.prefetch(self.pods)
        self.pods = list(filter(self._has_its_answer, self.pods))

    def _has_its_answer(self, pod: Pod) -> bool:
        """Note what `prefetch` gave for the pod. Its copies are judged with the same."""
        state = self._prefetched[pod.uid] = CycleState()
        for prefetcher in self._scheduler.prefetches.of(pod):
            try:
                problem = prefetcher.hand_over(state, pod)
            except PluginError as error:
                problem = Status.error(str(error))
            if problem and pod.uid in self._realistic:
                raise NonconformanceError(f"{self.title(pod)} has no answer: {problem.message}")
            if problem:
                return False
        return True

    @property
    def nodes(self) -> Nodes:
        return self._scheduler.nodes

    def title(self, pod: Pod) -> str:
        return self._titles.get(pod.uid, f"the pod {pod.key}")

    def copy_of(self, pod: Pod, tag: object, raw: Obj | None = None, how: str = "") -> Pod:
        """A pod like `pod`, or as `raw` describes, with an identity of its own."""
        raw = raw or pod.raw
        identity = {"name": f"{pod.name}-{tag}", "uid": f"{pod.uid}-{tag}"}
        twin = Pod({**raw, "metadata": {**raw["metadata"], **identity}})
        self._titles[twin.uid] = f"{self.title(pod)} {how}".strip()
        self._prefetched[twin.uid] = self._prefetched.get(pod.uid, CycleState())
        return twin

    def varied_pods(self) -> Iterator[Pod]:
        """Each sample pod, followed by its variations."""
        for pod in self.pods:
            yield pod
            for number, (how, raw) in enumerate(variations(pod.raw, self.samples.words)):
                yield self.copy_of(pod, f"v{number}", raw, how)

    def judge(self, pod: Pod, *, signed: bool = False, among: Nodes | None = None) -> Answers:
        """PreFilter to Score. If `signed`, answers are kept, and checked when they are reused."""
        answers = Answers(state=(cycle := self._cycle(pod)))
        own = self._own_hooks(self._signed if signed else self._unsigned, answers)
        self.handle.random.seed(0)
        try:
            nodes = self._filter(cycle, self.nodes if among is None else among, own, answers)
            self._score(cycle, nodes, own, answers)
        except PluginError as error:
            answers.error = str(error)
        if self._stale:
            raise NonconformanceError(f"its signature misses something. {self._stale[0]}")
        return answers

    def verdicts_on(self, pod: Pod, rows: list[NodeInfo]) -> list[Status | None] | None:
        """Filter's word on each row, all of one node; None if it would not be asked."""
        cycle = self._cycle(pod)
        cycle.hooks = self._own_hooks(self._unsigned, Answers())
        try:
            nodes = _only(rows_of(self.cache.table, rows), pre_filter(cycle).names)
            if len(nodes) and cycle.hooks.filter and self.name not in cycle.skipped:
                cycle.holds.clear()  # The rows are to be judged as they are.
                return verdicts(cycle, nodes, ALL_NODES)
        except PluginError:
            pass
        return None

    @contextmanager
    def placed(self, pods: Iterable[Pod]) -> Iterator[None]:
        """With these bound pods really on their nodes."""
        intake, pods = self._scheduler.intake, list(pods)
        for pod in pods:
            intake.seen(pod)
        yield
        self.take_off(pods)

    def take_off(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._scheduler.intake.gone(pod.uid)

    def assume(self, state: CycleState, pod: Pod, node_name: str) -> None:
        holds = state.holds.get(node_name, ())
        self.cache.ledger.put(Placement(placed_on(pod, node_name), "own", True, holds))

    def call(self, hook: str, call: Call | None, state: CycleState, pod: Pod, *more: Any) -> Any:
        """A made-up pod may hold nonsense, so an error on one is only its answer."""
        if call is None:
            return None
        try:
            result = call(state, pod, *more)
            if isinstance(result, Status) and result.code is Code.ERROR:
                raise BadResultError(result)
        except Exception as error:
            what = describe(error)
            if isinstance(error, BadScoreError):
                raise NonconformanceError(
                    f"score is wrong for {self.title(pod)}: {what}.{_RANGE_ADVICE}"
                ) from None
            if isinstance(error, MisuseError):
                raise NonconformanceError(
                    f"{hook} fails for {self.title(pod)}: {error}."
                ) from error
            if pod.uid in self._realistic and self._are_real(*more):
                raise NonconformanceError(
                    f"{hook} fails for {self.title(pod)}: {what}. It must answer for any pod and "
                    "node, also those that lack its labels."
                ) from error
            raise PluginError(hook, self.name, error) from error
        self.after_hook(hook, pod)
        return result

    def _are_real(self, nodes: Nodes | str = BARE_NODE) -> bool:
        """Of the made-up nodes, only the bare one is sure to hold no nonsense."""
        names = [nodes] if isinstance(nodes, str) else nodes.names
        return self.samples.has_given_nodes or names == [BARE_NODE]

    def _cycle(self, pod: Pod) -> Cycle:
        cycle = Cycle(self.cache, self.cache.real, self._profile, pod)
        cycle.update(self._prefetched.get(pod.uid, ()))
        return cycle

    def _own_hooks(self, rule: Rule, answers: Answers) -> Hooks:
        """The plugin's hooks alone, each through `call`."""

        def own(hook: str, call: Call | None) -> list[Hook]:
            return [(self.name, partial(self.call, hook, call))] if call else []

        def note_pre_filter(*args: Any) -> Any:
            answers.pre_filter = result = self.call(
                "pre_filter", self.hooks.get("pre_filter"), *args
            )
            return result

        return self._profile.hooks._replace(
            pre_filter=[(self.name, note_pre_filter)],
            filter=own("filter", rule.filter if rule.filters else None),
            pre_score=own("pre_score", self.hooks.get("pre_score")),
            score=own("score", rule.score if rule.scores else None),
        )

    def _other_hooks(self) -> Hooks:
        own = self.name, f"{self.name}/prefetch"
        return Hooks(*([h for h in hooks if h[0] not in own] for hooks in self._profile.hooks))

    def _filter(self, cycle: Cycle, nodes: Nodes, own: Hooks, answers: Answers) -> Nodes:
        """The cycle's own steps, with the plugin first so that it is asked about every node."""
        cycle.hooks = others = self._other_hooks()
        left_by_others = pre_filter(cycle)
        cycle.hooks = own
        nodes = _only(nodes, pre_filter(cycle).names)
        if own.filter and self.name not in cycle.skipped:
            statuses = verdicts(cycle, nodes, ALL_NODES)
            answers.filter = dict(zip(nodes.names, statuses, strict=True))
            nodes = _only(nodes, {name for name, status in answers.filter.items() if not status})
        cycle.hooks = others
        nodes = filter_nodes(cycle, _only(nodes, left_by_others.names)).feasible
        answers.feasible = sorted(nodes.names)
        return nodes

    def _score(self, cycle: Cycle, nodes: Nodes, own: Hooks, answers: Answers) -> None:
        cycle.hooks = own
        for scores in weighted_scores(cycle, nodes).values() if len(nodes) and own.score else ():
            listed = np.broadcast_to(scores, len(nodes)).tolist()
            answers.score = dict(zip(nodes.names, listed, strict=True))


def _only(nodes: Nodes, names: Set[str] | None) -> Nodes:
    if names is None:
        return nodes
    return nodes.take(np.array([name in names for name in nodes.names], bool))
