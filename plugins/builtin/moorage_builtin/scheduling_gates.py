"""SchedulingGates."""

from moorage import Change, Plugin, Pod, Source, Status, Trigger, hookimpl


class SchedulingGates(Plugin):
    """Keep a pod out of the queue while it has `spec.schedulingGates`."""

    @hookimpl
    def pre_enqueue(self, pod: Pod) -> Status | None:
        if not (gates := pod.spec.get("schedulingGates")):
            return None
        names = " ".join(gate["name"] for gate in gates)
        return Status.unresolvable(f"waiting for scheduling gates: [{names}]")

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [Trigger(Source.OWN_POD, Change.GATES)]
