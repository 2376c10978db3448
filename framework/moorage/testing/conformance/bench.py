"""A still cluster in which one plugin's hooks are called one at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from moorage.model.node import NodeInfo
from moorage.model.objects import Obj
from moorage.model.pod import Pod, placed_on
from moorage.model.status import Code, Status
from moorage.plugin.base import Plugin
from moorage.plugin.records import Placement
from moorage.plugin.state import CycleState
from moorage.runtime.calls import Call, Calls
from moorage.runtime.failures import BadResultError, PluginError, describe
from moorage.runtime.filtering import pre_filter, sift, without_holds
from moorage.runtime.forms import Rule
from moorage.table.nodes import Nodes, rows_of
from moorage.table.rejections import by_status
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
        self.world = self._scheduler.world
        profile = next(iter(self.world.profiles.values()))
        self.hooks = Calls(self.plugin(name))
        self._steps = profile.steps
        self._signed, self._unsigned = profile.rules[name], Rule(_Unsigned(self.plugin(name)), None)
        self._realistic: set[str] = set()
        self._titles: dict[str, str] = {}

    async def open(self) -> None:
        """Let background work start, then add the pending pods, which are never scheduled."""
        await self.settle()
        for obj in (*self.samples.given, *self.samples.made_up):
            self.pods.append(Pod(self.cluster.apply(obj)))
        self.clock.move_to(self.clock.now())
        given_and_plain = self.pods[: len(self.samples.given) + 1]
        self._realistic = {pod.uid for pod in given_and_plain}

    async def close(self) -> None:
        await self._driver.stop()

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
        return twin

    def varied_pods(self) -> Iterator[Pod]:
        """Each sample pod, followed by its variations."""
        for pod in self.pods:
            yield pod
            for number, (how, raw) in enumerate(variations(pod.raw, self.samples.words)):
                yield self.copy_of(pod, f"v{number}", raw, how)

    def judge(self, pod: Pod, *, signed: bool = False, among: Nodes | None = None) -> Answers:
        """PreFilter to Score. If `signed`, answers are kept, and checked when they are reused."""
        answers, rule = Answers(), self._signed if signed else self._unsigned
        self.world.random.seed(0)
        try:
            nodes = self._filter(pod, self.nodes if among is None else among, rule, answers)
            self._score(pod, nodes, rule, answers)
        except PluginError as error:
            answers.error = str(error)
        if self._stale:
            raise NonconformanceError(f"its signature misses something. {self._stale[0]}")
        return answers

    def verdicts_on(self, pod: Pod, rows: list[NodeInfo]) -> list[Status | None] | None:
        """Filter's word on each row, all of one node; None if it would not be asked."""
        state = CycleState()
        try:
            if self._in_scope(state, pod, Answers(), rows_of(self.world.table, rows)):
                return self._statuses(self._unsigned, state, pod, rows_of(self.world.table, rows))
        except PluginError:
            pass
        return None

    @contextmanager
    def placed(self, pods: Iterable[Pod]) -> Iterator[None]:
        """With these bound pods really on their nodes."""
        intake, pods = self._scheduler.binder.intake, list(pods)
        for pod in pods:
            intake.seen(pod)
        yield
        self.take_off(pods)

    def take_off(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._scheduler.binder.intake.gone(pod.uid)

    def assume(self, state: CycleState, pod: Pod, node_name: str) -> None:
        holds = state._holds.get(node_name, ())
        self.world.ledger.put(Placement(placed_on(pod, node_name), "own", True, holds))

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
            bad_score = hook == "score" and ("outside 0 to" in what or "integer" in what)
            if bad_score and isinstance(error, BadResultError | TypeError):
                raise NonconformanceError(
                    f"score is wrong for {self.title(pod)}: {what}.{_RANGE_ADVICE}"
                ) from None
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

    def _in_scope(self, state: CycleState, pod: Pod, answers: Answers, nodes: Nodes) -> bool:
        """Run the plugin's PreFilter, and say whether its Filter follows."""
        result = self.call("pre_filter", self.hooks.get("pre_filter"), state, pod)
        answers.pre_filter = result
        if isinstance(result, Status) or not self._unsigned.filters:
            return False
        return result is None or any(name in result for name in nodes.names)

    def _filter(self, pod: Pod, nodes: Nodes, rule: Rule, answers: Answers) -> Nodes:
        state = answers.state
        others = [step for step in self._steps.pre_filter if step[0] != self.name]
        names = pre_filter(others, state, pod).names
        filters = self._in_scope(state, pod, answers, nodes)
        result: Any = answers.pre_filter
        if result is not None and result != Status.skip():
            nodes = _only(nodes, () if isinstance(result, Status) else result)
        if filters:
            statuses = self._statuses(rule, state, pod, without_holds(state, nodes))
            answers.filter = dict(zip(nodes.names, statuses, strict=True))
            nodes = _only(nodes, [name for name, status in answers.filter.items() if not status])
        others = [step for step in self._steps.filter if step[0] != self.name]
        nodes = nodes if names is None else _only(nodes, names)
        nodes = sift(others, state, pod, nodes, self.world.nominations).feasible
        answers.feasible = sorted(nodes.names)
        return nodes

    def _statuses(
        self, rule: Rule, state: CycleState, pod: Pod, nodes: Nodes
    ) -> list[Status | None]:
        statuses: list[Status | None] = [None] * len(nodes)
        if rejections := self.call("filter", rule.filter, state, pod, nodes):
            for status, rows in by_status(rejections):
                for row in rows.tolist():
                    statuses[row] = status
        return statuses

    def _score(self, pod: Pod, nodes: Nodes, rule: Rule, answers: Answers) -> None:
        state = answers.state
        if not (len(nodes) and rule.scores):
            return
        if self.call("pre_score", self.hooks.get("pre_score"), state, pod, nodes):
            return
        scores = self.call("score", rule.score, state, pod, nodes)
        listed = np.broadcast_to(scores, len(nodes)).tolist()
        answers.score = dict(zip(nodes.names, listed, strict=True))


def _only(nodes: Nodes, names: Iterable[str]) -> Nodes:
    wanted = set(names)
    return nodes.take(np.array([name in wanted for name in nodes.names], bool))
