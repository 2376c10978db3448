"""What a dry run says of a pod, and its judgement of a node that another scheduler chose."""

from collections.abc import Mapping
from dataclasses import dataclass

from moorage.backend.extenders import Extenders
from moorage.cache.cache import Cache
from moorage.model.objects import Obj
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.runtime.decide.explain import Explainer, Explanation

_EXTENDERS = "the extenders"


@dataclass(frozen=True, slots=True)
class Verdict:
    """Where a pod would go, once the victims had left. `bound_to` is another scheduler's choice."""

    pod: str
    node: str | None = None
    message: str | None = None
    victims: tuple[str, ...] = ()
    bound_to: str | None = None

    @property
    def agrees(self) -> bool:
        return self.node == self.bound_to and not self.victims

    def as_json(self) -> Obj:
        line = {"pod": self.pod, "node": self.node, "victims": self.victims}
        shadowed = {"boundTo": self.bound_to, "agrees": self.agrees} if self.bound_to else {}
        return line | {"message": self.message} | shadowed


def without_room(pod: Pod, message: str, plan: Preemption | None) -> Verdict:
    if plan is None:
        return Verdict(pod.key, None, message)
    return Verdict(pod.key, plan.node_name, message, tuple(victim.key for victim in plan.victims))


async def second_opinion(
    cache: Cache, explainer: Explainer, extenders: Extenders | None, pod: Pod, chosen: str
) -> Verdict:
    """`chosen` if a cycle could have ended there; else the best node, and what sets it apart."""
    group, found = cache.groups.waiting_with(pod), explainer.pod(pod)
    if group and found.feasible and not (whole := explainer.group(group)).fits:
        return Verdict(pod.key, None, whole.message)
    if extenders and extenders.rank_nodes and extenders.manage(pod):
        await _ask(extenders, cache, found)
    if not found.feasible:
        return without_room(pod, found.message, found.preemption)
    # A node that `choose_nodes` passed over has no scores.
    scored = {name: scores for name, scores in found.feasible.items() if scores} or found.feasible
    totals = {name: sum(scores.values()) for name, scores in scored.items()}
    best = max(totals, key=lambda name: (totals[name], name == chosen))
    # A cycle takes the nominated node without scoring, if the pod fits there.
    if chosen in found.feasible and chosen in (best, cache.nominations.node_of(pod.uid)):
        return Verdict(pod.key, chosen)
    if chosen in found.rejected:
        plugin, status = found.rejected[chosen]
        why = f"{chosen} is rejected by {plugin}: {status.message}"
    elif chosen in totals:
        why = (
            f"{chosen} scores {totals[chosen]} and {best} {totals[best]}: "
            f"{_differences(scored[chosen], scored[best])}"
        )
    elif chosen in found.feasible:
        why = f"{chosen} fits, but a plugin's choose_nodes prefers others"
    else:
        why = f"{chosen} is not a known node"
    return Verdict(pod.key, best, why)


async def _ask(extenders: Extenders, cache: Cache, found: Explanation) -> None:
    """Add the extenders' objections and scores to the plugins'."""
    nodes = [cache.nodes[name] for name in found.feasible]
    for name, status in (await extenders.filter(found.pod, nodes)).items():
        del found.feasible[name]
        found.rejected[name] = _EXTENDERS, status
        found.message = f"{_EXTENDERS} rejected every node that fits: {status.message}"
    left = [node for node in nodes if node.name in found.feasible]
    if left := [node for node in left if found.feasible[node.name]] or left:
        for name, score in (await extenders.prioritize(found.pod, left)).items():
            found.feasible[name][_EXTENDERS] = score


def _differences(theirs: Mapping[str, int], ours: Mapping[str, int]) -> str:
    """The plugins that tell two nodes apart, those most in favour of ours first."""
    plugins = sorted(ours, key=lambda plugin: theirs[plugin] - ours[plugin])
    return ", ".join(f"{p} {theirs[p]} and {ours[p]}" for p in plugins if theirs[p] != ours[p])
