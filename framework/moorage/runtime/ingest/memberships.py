"""Each pod, filed in the group that a plugin says it is in."""

from dataclasses import replace
from functools import cached_property, partial

from moorage.cache.cache import Cache
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.groups import Group, Membership, Quorum
from moorage.runtime.background import Background
from moorage.runtime.profile.faults import BadResultError, PluginError, log_fault
from moorage.runtime.profile.profile import Profile, Profiles

_GANGS = "Coscheduling"


class Memberships:
    def __init__(self, cache: Cache, profiles: Profiles, background: Background) -> None:
        self._cache = cache
        self._profiles = profiles
        self._background = background

    @cached_property
    def _are_declared(self) -> bool:
        return self._profiles.have("membership")

    def may_have(self, pod: Pod) -> bool:
        """Whether the pod could be in a group at all."""
        if self._are_declared:
            return True
        spec = pod.spec
        return "schedulingGroup" in spec or "workloadRef" in spec

    def read(self, pod: Pod) -> None:
        """Our pending pod is its own profile's to judge. Any plugin may claim the others."""
        groups, own = self._cache.groups, self._profiles.get(self._profiles.name_for(pod) or "")
        is_ours_to_place = own and not pod.node_name
        try:
            for profile in [own] if own and is_ours_to_place else self._profiles.values():
                for plugin, call in profile.hooks.membership:
                    if joins := call(pod):
                        ask = partial(_quorum, profile, plugin)
                        groups.put(pod, joins, plugin, ask, ours=own is not None)
                        return
        except PluginError as error:
            if is_ours_to_place:
                # It may have siblings, so it must not be bound on a guess.
                failed = partial(self._failed, pod.uid, error)
                groups.put(pod, Membership("unknown", pod.key), error.plugin, failed, ours=True)
                return
            log_fault(pod.key, error, error, pod=pod.key)
        if is_ours_to_place and not pod.placeholder and (refusal := _unread_group(pod)):
            groups.put(pod, Membership("unread", pod.key), _GANGS, lambda _: refusal, ours=True)
        else:
            groups.drop(pod.uid)

    def _failed(self, uid: str, error: PluginError, _: Group) -> Status:
        self._background.call_later(0, partial(self._read_again, uid))
        return Status.error(str(error))

    def _read_again(self, uid: str) -> None:
        if pod := self._cache.pods.get(uid):
            self.read(pod)


def _unread_group(pod: Pod) -> Status | None:
    """Kubernetes' own fields for a group, if no plugin took them up. It may be a gang."""
    spec = pod.spec
    for field in ("schedulingGroup", "workloadRef"):
        if spec.get(field):
            return Status.pending(
                f"the pod has spec.{field}, which no plugin of its profile reads; "
                f"enable {_GANGS}, of the package moorage-gang"
            )
    return None


def _quorum(profile: Profile, plugin: str, group: Group) -> Quorum | Status:
    try:
        answer: Quorum | Status | None = dict(profile.hooks.quorum)[plugin](group)
        if isinstance(answer, Quorum) and not answer.topology:
            for other, call in profile.hooks.group_topology:
                if other != plugin and (found := call(group, answer)) is not None:
                    return found if isinstance(found, Status) else replace(answer, topology=found)
    except PluginError as error:
        log_fault(f"Group {group.key}", error, error)
        return Status.error(str(error))
    return answer or Status.error(str(PluginError("Quorum", plugin, BadResultError(None))))
