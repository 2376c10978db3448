"""In a what-if, the hooks of plugins that keep their own count by `add_pod` and `remove_pod`.

Such a plugin would count each change twice if the handle showed it the what-if as well. So it sees
the real cluster, and hears of the changes between its PreFilter and its Filter.
"""

from functools import partial
from typing import Any

from moorage.model.pod import Pod
from moorage.model.status import Code, Status
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.profile.calls import Call
from moorage.runtime.profile.hooks import Hooks, Site, guarded
from moorage.runtime.profile.profile import Profile


def hooks_in_what_if(profile: Profile) -> Hooks:
    hooks, counting = profile.hooks, profile.counting
    if not counting:
        return hooks
    pre_filters: dict[str, Call | None] = dict(hooks.pre_filter)
    pre_filters |= {name: pre_filters.get(name) for name, _ in hooks.filter if name in counting}
    return hooks._replace(
        pre_filter=[
            (name, call if call and name not in counting else partial(_pre_filter, name, call))
            for name, call in pre_filters.items()
        ],
        filter=[
            (name, partial(_on_the_real_cluster, call) if name in counting else call)
            for name, call in hooks.filter
        ],
    )


def _on_the_real_cluster(call: Call, cycle: Cycle, *args: Any) -> Any:
    with cycle.cache.showing(cycle.cache.real):
        return call(cycle, *args)


def _pre_filter(plugin: str, call: Call | None, cycle: Cycle, pod: Pod) -> Any:
    result = _on_the_real_cluster(call, cycle, pod) if call else None
    if isinstance(result, Status):
        assert cycle.what_if
        has_filter = any(name == plugin for name, _ in cycle.hooks.filter)
        if not (result.code is Code.UNSCHEDULABLE and cycle.what_if.removed and has_filter):
            return result
        result = None  # As in preemption, Filter says whether the removals have helped.
    site = Site("pre_filter", plugin, cycle.profile.observer)
    _on_the_real_cluster(guarded(site, partial(_tell, plugin)), cycle, pod)
    return result


def _tell(plugin: str, cycle: Cycle, pod: Pod) -> None:
    assert cycle.what_if
    changed = [*cycle.what_if.removed.values(), *cycle.what_if.added.values()]
    for name in dict.fromkeys(other.node_name for other in changed):
        if node := cycle.table.get(name):
            cycle.profile.rules[plugin].tell(cycle, pod, node, node.removed, node.added)
