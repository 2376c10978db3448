"""Why a group cannot start, gathered from every try: what to tell it, and when to wake it."""

from collections.abc import Collection, Hashable, Mapping
from math import inf

from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo, shortfall
from moorage.config.defaults import RESOURCE_FIT
from moorage.model.pod import Pod, amount_of
from moorage.model.preemption import Preemption
from moorage.model.quantity import format_quantity
from moorage.model.status import Status
from moorage.plugin.groups import Quorum
from moorage.queue.entry import ANY_PLUGIN, ASLEEP, Retry
from moorage.runtime.decide.diagnosis import none_available
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.seating import Miss, Seating, shape_of
from moorage.runtime.decide.survey import Survey


def obstacle(group: GroupInfo) -> Status | None:
    """Why the group could not start even in an empty cluster."""
    if isinstance(quorum := group.quorum, Status):
        return quorum
    too_few = group.shortfall(group.pending)
    return Status.pending(f"{group.title} has {too_few}") if too_few else None


def group_failure(cache: Cache, why: str, retry: Retry = ASLEEP) -> Failure:
    """One message for all members, in the form that a lone pod's has."""
    message = none_available(len(cache.table.row_of), why)
    return Failure(Status.unschedulable(message), retry, reasons=(why,))


class GroupDiagnosis:
    """The first four fields are of the try without evictions that lacked the fewest members."""

    def __init__(self, group: GroupInfo, quorum: Quorum) -> None:
        self.why = f"{group.title} has {group.shortfall() or 'no member that may start'}"
        self.partial_plan: Preemption | None = None
        """Set if it lacked no more than the group may."""
        self.unmet: dict[str, int] = {}
        """What the members that it lacked ask for, of the resources that were short."""
        self.misfit: tuple[Pod, str] | None = None
        self.by_shape: dict[Hashable, Pod] = {}
        """For each shape, a member that found no node."""
        self.objections: set[tuple[str, Status]] = set()
        self._title, self._quorum = group.title, quorum
        self._fewest_missing = inf
        self._lacks: dict[str, set[str] | None] = {}
        """By plugin that objected: the resources that it found short, if that was all."""

    def note(self, failed: Seating, *, evicting: bool) -> None:
        for miss in failed.misses:
            self._note_miss(miss)
        if evicting or not 0 < failed.missing < self._fewest_missing:
            return
        self._fewest_missing = failed.missing
        short, seated = shortfall(self._quorum, failed.counts), len(failed.cluster.seats)
        further = "further " if failed.counts.total() > seated else ""
        found = short or f"{seated} of {failed.wanted} {further}members"
        place = f" in {failed.layout.title}" if failed.layout and failed.layout.title else ""
        self.why = f"{self._title} found room for {found}{place}"
        self.unmet = _unmet(failed)
        if failed.misses:
            miss, words = failed.misses[0], _words_for(failed.misses[0])
            self.why += f"; pod {miss.pod.name}: {words}"
            self.misfit = miss.pod, none_available(len(miss.diagnosis.names), words)
        if short and seated and failed.missing <= self._quorum.may_lack:
            self.partial_plan = failed.cluster.plan()

    def note_survey(self, survey: Survey, plugin: str) -> None:
        """What kept the group from the domains, as `plugin` draws them, that were never tried."""
        self._note_miss(Miss(survey.pod, survey.diagnosis, survey.objections, ""))
        self._lacks[plugin] = None
        if limits := survey.limits:
            self._note_lack(RESOURCE_FIT, limits)

    def retry(self) -> Retry:
        """With no back-off from the queue, since the group has its own."""
        return Retry(
            pending_plugins=set(self._lacks) or {ANY_PLUGIN},
            about=list(self.by_shape.values()),
            lacks={plugin: short for plugin, short in self._lacks.items() if short},
        )

    def _note_miss(self, miss: Miss) -> None:
        self.by_shape.setdefault(miss.pod.derived(shape_of), miss.pod)
        self._lacks.update(dict.fromkeys(miss.diagnosis.also_rejected_by))
        self.objections |= miss.objections
        for plugin, status in miss.objections:
            self._note_lack(plugin, status.lacks)

    def _note_lack(self, plugin: str, resources: Collection[str]) -> None:
        if not resources:
            self._lacks[plugin] = None
        elif (short := self._lacks.setdefault(plugin, set())) is not None:
            short.update(resources)


def _words_for(miss: Miss) -> str:
    reasons = [miss.diagnosis.summary()]
    if unjudged := len(miss.diagnosis.names) - len(miss.diagnosis):
        reasons.append(f"{unjudged} node(s) were ruled out for the group")
    words = ", ".join(filter(None, reasons)) or "there are no nodes"
    return f"{words}. {miss.kept_room}" if miss.kept_room else words


def _unmet(failed: Seating) -> dict[str, int]:
    """For each resource that was short, the least that the missing members request of it."""
    short = {name for miss in failed.misses for _, s in miss.objections for name in s.lacks}
    amounts = {name: sorted(amount_of(pod, name) for pod in failed.unseated) for name in short}
    return {name: least for name in short if (least := sum(amounts[name][: failed.missing]))}


def in_words(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{format_quantity(name, n)} {name}" for name, n in sorted(amounts.items()))
