"""How each job fared, from the lives of its pods."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Literal

from moorage.model.objects import Obj
from moorage.offline.simulate.lives import Life, Lives
from moorage.offline.simulate.owners import JobId
from moorage.offline.simulate.usage import Usage

State = Literal["finished", "running", "waiting", "failed", "dropped"]
STATES: tuple[State, ...] = ("finished", "running", "waiting", "failed", "dropped")
Span = tuple[float, float]

_ENDS = {
    "preempted": "was preempted",
    "lost": "lost its node",
    "finished": "was stopped before its end",
    None: "left before it had a node",
}


@dataclass(slots=True)
class Job:
    """`wait` and `delay` are infinite for a job that did not get what it asked for.

    `pods` and `size` count the pods that it first asked for, and `size` is in whole units of the
    main resource. `waits` are the spans in which one of its pods had no node.
    """

    id: JobId
    lives: list[Life]
    state: State
    message: str | None
    pods: int
    size: float
    waits: list[Span]
    wait: float
    delay: float

    @property
    def namespace(self) -> str:
        return self.lives[0].pod.namespace

    @property
    def is_new(self) -> bool:
        """False for one that was running at the start. No config has a say in this."""
        return any(life.queued and not life.follows for life in self.lives)

    def as_json(self) -> Obj:
        over = self.state not in ("running", "waiting")
        lives = self.lives
        return {
            "job": self.id.key,
            "kind": self.id.kind,
            "state": self.state,
            "message": self.message,
            "pods": self.pods,
            "size": self.size,
            "arrivedAt": lives[0].arrived,
            "startedAt": min((x.bound for x in lives if x.bound is not None), default=None),
            "endedAt": max(life.ended or 0 for life in lives) if over else None,
            "waitSeconds": finite(self.wait),
            "delaySeconds": finite(self.delay),
            "podsPreempted": sum(life.end == "preempted" for life in lives),
        }


def finite(seconds: float) -> float | None:
    return round(seconds, 3) if seconds < inf else None


def in_units(resource: str, amount: float) -> float:
    """With cpu in cores."""
    return amount / 1000 if resource == "cpu" else amount


def jobs_of(lives: Lives, usage: Usage, *, played_out: bool) -> list[Job]:
    """In the order of arrival. `played_out` if controllers have made again all that they would."""
    by_job = defaultdict(list)
    for life in lives.all():
        if not life.holds:
            by_job[life.job].append(life)
    jobs = []
    for job_id, own in by_job.items():
        state, message = _state(own, lives.failures, played_out=played_out)
        # In a rollout, only the newest ReplicaSet's pods.
        alike = [x for x in own if x.owner == own[-1].owner] if job_id.kind == "Deployment" else own
        first = [life.pod for life in alike if not life.follows] or [own[0].pod]
        size = in_units(usage.main, sum(pod.requests.get(usage.main, 0) for pod in first))
        waits = _waits(own)
        wait = delay = inf
        if state in ("finished", "running"):
            wait = sum(until - since for since, until in waits)
            delay = _delay(own, usage.seconds) if own[0].batch else wait
        jobs.append(Job(job_id, own, state, message, len(first), size, waits, wait, delay))
    return jobs


def waited_until(life: Life) -> float:
    until = life.ended if life.bound is None else life.bound
    return inf if until is None else until


def _state(
    lives: list[Life], failures: Mapping[JobId, str], *, played_out: bool
) -> tuple[State, str | None]:
    for life in lives if failures else ():
        if life.owner and life.owner.direct in failures:
            return "failed", failures[life.owner.direct]
    cut = [life for life in lives if life.cut_short]
    for life in cut:
        if not (life.owner and life.owner.acts):
            return _dropped(life)
    remade = sum(life.follows for life in lives)
    if not played_out and sum(life.end in ("preempted", "lost") for life in cut) > remade:
        return "waiting", None
    if left := [life for life in lives if life.ended is None]:
        return "waiting" if any(life.bound is None for life in left) else "running", None
    if len(cut) > remade or lives[-1].cut_short:
        return _dropped(cut[-1])
    return "finished", None


def _dropped(life: Life) -> tuple[State, str]:
    return "dropped", f"pod {life.pod.name} {_ENDS[life.end]}, and nothing made it again"


def _waits(lives: list[Life]) -> list[Span]:
    spans: list[Span] = []
    for life in lives:
        since, until = life.arrived, waited_until(life)
        if spans and since <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(until, spans[-1][1])
        elif since < until:
            spans.append((since, until))
    return spans


def _delay(lives: list[Life], now: float) -> float:
    """How much sooner it would have got this far, had every pod been bound at once and left be."""
    lanes: list[float] = []
    for life in lives:
        ran = 0 if life.cut_short else life.seconds_on_node(now)
        if life.follows and lanes:
            heapq.heapreplace(lanes, lanes[0] + ran)
        else:
            heapq.heappush(lanes, life.arrived + ran - life.head_start * life.cut_short)
    return max(max(now if x.ended is None else x.ended for x in lives) - max(lanes), 0)
