"""Who would have to leave each of some nodes for a pod to fit there."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from moorage import CycleState, Handle, NodeInfo, Pod, Preemption, parse_time
from moorage_builtin.preemption.budgets import Budgets

NO_VICTIMS = "No preemption victims found for incoming pod"


@dataclass(slots=True)
class _Trial:
    """One node, with the `undecided` and the `victims` taken off. The next to try is last."""

    view: NodeInfo
    undecided: list[Pod]
    protected: set[Pod] = field(default_factory=set)
    victims: list[Pod] = field(default_factory=list)


class VictimSearch:
    """Takes every lower-priority pod off a node, then puts back each that the pod can live with.

    All nodes advance together, one pod each per round, so a round is one call of each filter.
    `refusals` counts, by reason, the nodes that gave no plan.
    """

    def __init__(self, handle: Handle, budgets: Budgets, state: CycleState, pod: Pod) -> None:
        self._handle, self._budgets, self._state, self._pod = handle, budgets, state, pod
        self.refusals: Counter[str] = Counter()

    def plans(self, nodes: Iterable[NodeInfo]) -> list[Preemption]:
        trials = self._emptied(nodes)
        for trial in trials:
            self._order(trial)
        self._reprieve(trials)
        plans = []
        for trial in trials:
            if victims := trial.victims:
                violations = len(trial.protected.intersection(victims))
                if violations:
                    victims.sort(key=_importance)
                plans.append(Preemption(trial.view.name, tuple(victims), violations))
            else:  # No filter minds these pods, so an extender must have refused the node.
                self.refusals[NO_VICTIMS] += 1
        return plans

    def _emptied(self, nodes: Iterable[NodeInfo]) -> list[_Trial]:
        """A trial for each node where the pod fits once all that it may evict are gone."""
        handle, state, pod = self._handle, self._state, self._pod
        trials = []
        for node in nodes:
            lower = [other for other in node.pods if other.priority < pod.priority]
            if evictable := handle.evictable(state, pod, lower):
                trials.append(_Trial(node.view(remove=evictable), evictable))
            else:
                self.refusals[NO_VICTIMS] += 1
        if not trials:
            return []
        verdicts = handle.run_filters(pod, [trial.view for trial in trials], state)
        self.refusals.update(reason for v in verdicts if v is not None for reason in v.reasons)
        return [trial for trial, verdict in zip(trials, verdicts, strict=True) if verdict is None]

    def _order(self, trial: _Trial) -> None:
        """Pods that a budget protects get the first chance to stay, then the more important."""
        pods = trial.undecided
        pods.sort(key=_importance)
        trial.protected = self._budgets.overspent_by(pods)
        pods.reverse()
        if trial.protected:
            pods.sort(key=trial.protected.__contains__)

    def _reprieve(self, trials: list[_Trial]) -> None:
        while trials:
            views = [trial.view.view(add=trial.undecided[-1:]) for trial in trials]
            verdicts = self._handle.run_filters(self._pod, views, self._state)
            for trial, view, verdict in zip(trials, views, verdicts, strict=True):
                returning = trial.undecided.pop()
                if verdict is None:
                    trial.view = view
                else:
                    trial.victims.append(returning)
            trials = [trial for trial in trials if trial.undecided]


def _importance(pod: Pod) -> tuple[int, float, str]:
    """The most important first: higher priority, then running for longer."""
    return -pod.priority, _started(pod.start_time), pod.key


@lru_cache(maxsize=16384)
def _started(start_time: str) -> float:
    return parse_time(start_time) if start_time else float("inf")
