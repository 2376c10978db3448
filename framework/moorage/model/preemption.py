"""A plan to make room for a pod."""

from dataclasses import dataclass
from functools import lru_cache

from moorage.model.objects import parse_time
from moorage.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Preemption:
    """Nominate the pod to `node_name` and evict `victims`, which may be none."""

    node_name: str
    victims: tuple[Pod, ...] = ()
    budget_violations: int = 0


def harm(plan: Preemption) -> tuple[float, ...]:
    """Orders plans as kube-scheduler does: the least harmful first."""
    if not plan.victims:
        return (plan.budget_violations, float("-inf"))
    priorities = [victim.priority for victim in plan.victims]
    top = max(priorities)
    earliest_start = min(
        [_started(victim.start_time) for victim in plan.victims if victim.priority == top]
    )
    # Shifted to be positive, so that one more victim is always worse.
    shifted_sum = sum(priorities) + 2**31 * len(priorities)
    return (plan.budget_violations, top, shifted_sum, len(priorities), -earliest_start)


@lru_cache(maxsize=16384)
def _started(start_time: str) -> float:
    return parse_time(start_time) if start_time else float("inf")
