"""Every profile's prefetchers, as the queue and those who judge a pod outside it ask them."""

from collections.abc import Callable, Sequence

from moorage.model.pod import Pod
from moorage.queue.entry import Entry
from moorage.runtime.prefetch.prefetcher import Prefetcher
from moorage.runtime.profile.profile import Profile, Profiles


class Prefetches:
    """True if any plugin prefetches. The plugins are made last, so `fill` comes after."""

    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        self._by_profile: dict[str, list[Prefetcher]] = {}

    def fill(self, make: Callable[[Profile, str], Prefetcher]) -> None:
        for profile in self._profiles.values():
            for plugin, _ in profile.hooks.prefetch:
                self._by_profile.setdefault(profile.name, []).append(make(profile, plugin))

    def __bool__(self) -> bool:
        return bool(self._by_profile)

    def of(self, pod: Pod) -> Sequence[Prefetcher]:
        return self._by_profile.get(self._profiles.name_for(pod) or "", ())

    def gate(self, entry: Entry) -> tuple[str, str] | None:
        """Every plugin is asked, so that they fetch side by side."""
        first = None
        for prefetcher in self._by_profile.get(entry.profile, ()):
            if status := prefetcher.gate(entry):
                first = first or (prefetcher.name, status.message)
        return first

    async def fetch(self, pods: Sequence[Pod], others: Sequence[Pod] = ()) -> None:
        """For `explain` and the like. Those of `others` that would share a call with one do."""
        for prefetchers in self._by_profile.values():
            own = [[pod for pod in some if self.of(pod) is prefetchers] for some in (pods, others)]
            for prefetcher in prefetchers:
                await prefetcher.fetch(*own)
