"""Cap each team's GPUs across the cluster, and let its urgent work displace its own lesser jobs."""

from moorage import Args, Code, CycleState, Placement, Plugin, Pod, Preemption, Status, hookimpl

TEAM, GPU = "example.com/team", "nvidia.com/gpu"
OVER_CAP = Status(Code.UNSCHEDULABLE, ("node(s) would put the team over its cap",), lacks=(GPU,))


class TeamCapArgs(Args):
    gpus: int = 8


def charged_to(placement: Placement) -> list[str]:
    pod = placement.pod
    return [pod.labels[TEAM]] if TEAM in pod.labels and pod.requests.get(GPU) else []


class TeamCap(Plugin):
    args: TeamCapArgs

    def __init__(self) -> None:
        self.by_team = self.handle.ledger.index(charged_to)  # In a what-if, this shows the what-if.

    def running(self, pod: Pod) -> list[Pod]:
        return [placement.pod for placement in self.by_team[pod.labels.get(TEAM, "")]]

    def is_over(self, pod: Pod) -> bool:
        wanted = pod.requests.get(GPU, 0) if TEAM in pod.labels else 0
        used = sum(other.requests[GPU] for other in self.running(pod) if other.uid != pod.uid)
        return wanted > 0 and used + wanted > self.args.gpus

    @hookimpl
    def filter_nodes(self, pod: Pod) -> Status | None:
        return OVER_CAP if self.is_over(pod) else None

    @hookimpl
    def post_filter(self, state: CycleState, pod: Pod) -> Preemption | Status:
        """Take the team's lesser jobs away, each whole and wherever it runs, until the pod fits."""
        if not self.is_over(pod) or pod.spec.get("preemptionPolicy") == "Never":
            return Status.skip()
        trial = self.handle.what_if()
        # Pods that are leaving anyway come first, so that a retry picks no further victims.
        for victim in sorted(self.running(pod), key=lambda p: (not p.terminating, p.priority)):
            group = self.handle.group_of(victim)
            job = [victim] if group is None or victim.terminating else list(group.placed)
            lesser = [each for each in job if each.priority < pod.priority]
            if len(self.handle.evictable(state, pod, lesser)) == len(job):
                trial.remove(job)
                if trial.place(pod):
                    return trial.plan()
        return Status.unschedulable("preemption: the team has too little of lower priority.")
