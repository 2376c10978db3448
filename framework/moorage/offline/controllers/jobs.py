"""Stands in for the Job controller."""

import heapq
import itertools
from collections import defaultdict
from functools import partial
from math import inf

from moorage.model.objects import EMPTY, Obj, format_time, key_of, parse_time
from moorage.offline.controllers.agenda import Action
from moorage.offline.controllers.job_policies import (
    failure_action,
    indexes_in,
    meets_success_policy,
)
from moorage.offline.controllers.templates import annotations_of
from moorage.offline.controllers.workload import Workload, conditions_of, is_active
from moorage.offline.manifests.annotations import RUNS_FOR
from moorage.plugin.retry import backoff

_INDEX = "batch.kubernetes.io/job-completion-index"
_OVER = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
_BACKOFF_SECONDS = 10, 600
_MOST_OVERRUNS = 100
_ENDLESS = f"a Job is given up once its pods have passed their deadline {_MOST_OVERRUNS} times each"


class Job(Workload):
    """A pod's index is its completion index, or else only a serial for its name."""

    def begin(self, pods: list[Obj]) -> None:
        spec, status = self.spec, self.obj.get("status") or EMPTY
        self._parallelism: int = 1 if spec.get("parallelism") is None else spec["parallelism"]
        self._completions: int | None = spec.get("completions")
        if self._completions is None and spec.get("parallelism") is None:
            self._completions = 1
        self._indexed = spec.get("completionMode") == "Indexed"
        self._per_index: int | None = spec.get("backoffLimitPerIndex") if self._indexed else None
        self._done = indexes_in(status.get("completedIndexes"), self._completions or 0)
        self._given_up = indexes_in(status.get("failedIndexes"), self._completions or 0)
        self._succeeded = self._failed = self._failures_in_a_row = self._overruns = 0
        self._counted: dict[int, int] = defaultdict(int)
        self._ignored: dict[int, int] = defaultdict(int)
        self._not_before = 0.0
        self._verdict: tuple[str, str] | None = None
        self._alarms: list[Action] = []
        super().begin(pods)
        for pod in pods:
            if (phase := _phase(pod)) == "Succeeded":
                self._count_success(pod)
            elif phase == "Failed":
                self._count_failure(pod)
        self._succeeded = max(self._succeeded, status.get("succeeded") or 0)
        self._failed = max(self._failed, status.get("failed") or 0)
        used = {*map(_index_of, self.active.values()), *self._done, *self._given_up}
        taken = used if self._indexed else ()
        self._fresh = itertools.filterfalse(taken.__contains__, itertools.count())
        self._to_retry: list[int] = []
        self._resting = 0
        if spec.get("suspend") or (status and "True" in map(conditions_of(self.obj).get, _OVER)):
            self.acts = False
        elif self.context.replay and (seconds := spec.get("activeDeadlineSeconds")):
            now = self.context.agenda.now()
            since = parse_time(status["startTime"]) if status.get("startTime") else now
            self._at(min(since, now) + seconds, self._pass_deadline)

    def see(self, pod: Obj, *, gone: bool = False) -> None:
        """A Job does not mind which of its pods are ready."""
        if not gone and is_active(pod):
            self.active[pod["metadata"]["uid"]] = pod
        else:
            super().see(pod, gone=True)

    def ended(self, pod: Obj) -> None:
        if not self.context.replay:
            self.acts = False
        elif _phase(pod) == "Succeeded":
            self._count_success(pod)
            self._failures_in_a_row, self._not_before = 0, 0
        elif self.acts:
            self._count_failure(pod)
            self._back_off(pod)

    def stop(self) -> None:
        super().stop()
        for cancel in self._alarms:
            cancel()

    def sync(self) -> None:
        if failure := self._failure():
            self._failed += len(self.active)
            self._finish("Failed", *failure)
        elif self._is_complete():
            self._finish("Complete", "CompletionsReached", "")
        elif self._overruns >= _MOST_OVERRUNS * max(self._parallelism, 1):
            self.note(_ENDLESS)
            self.stop()
        elif self._not_before <= self.context.agenda.now():
            for _ in range(self._missing()):
                self._make(heapq.heappop(self._to_retry) if self._to_retry else next(self._fresh))

    def _missing(self) -> int:
        if self._completions is None:
            return 0 if self._succeeded else self._parallelism - len(self.active)
        left = self._completions - self._succeeded - len(self._given_up)
        # An index that is backing off keeps its place.
        return min(self._parallelism, left) - len(self.active) - self._resting

    def _make(self, index: int) -> None:
        name, uid = self.name, self.obj["metadata"]["uid"]
        labels = {
            "job-name": name,
            "controller-uid": uid,
            "batch.kubernetes.io/job-name": name,
            "batch.kubernetes.io/controller-uid": uid,
        }
        marks = {_INDEX: str(index)} if self._indexed else {}
        own = {} if self.spec.get("manualSelector") else labels
        pod = self.new_pod(self.free_name(f"{self.name}-{index}"), own | marks)
        pod["metadata"]["annotations"] |= marks
        if runs_for := annotations_of(self.obj).get(RUNS_FOR):
            pod["metadata"]["annotations"].setdefault(RUNS_FOR, runs_for)
        self.create(pod)

    def _count_success(self, pod: Obj) -> None:
        self._succeeded += 1
        if self._indexed:
            self._done.add(_index_of(pod))

    def _count_failure(self, pod: Obj) -> None:
        (action, rule), index = failure_action(self.spec, pod), _index_of(pod)
        self._overruns += (pod.get("status") or EMPTY).get("reason") == "DeadlineExceeded"
        if action == "Ignore":
            self._ignored[index] += 1
            return
        self._failed += 1
        self._counted[index] += 1
        if action == "FailJob":
            why = f"pod {key_of(pod)} matched the FailJob rule at index {rule}"
            self._verdict = self._verdict or ("PodFailurePolicy", why)
        elif self._per_index is not None and (
            action == "FailIndex" or self._counted[index] > self._per_index
        ):
            self._given_up.add(index)

    def _back_off(self, pod: Obj) -> None:
        """A failure that the policy ignores lengthens the pause like any other."""
        now, index = self.context.agenda.now(), _index_of(pod)
        if self._per_index is None:
            self._failures_in_a_row += 1
            self._not_before = now + backoff(self._failures_in_a_row, *_BACKOFF_SECONDS)
            self._at(self._not_before, self.wake)
            if self._indexed and index >= 0:
                heapq.heappush(self._to_retry, index)
        elif index >= 0 and index not in self._given_up:
            self._resting += 1
            pause = backoff(self._counted[index] + self._ignored[index], *_BACKOFF_SECONDS)
            self._at(now + pause, partial(self._retry, index))

    def _retry(self, index: int) -> None:
        self._resting -= 1
        heapq.heappush(self._to_retry, index)
        self.wake()

    def _pass_deadline(self) -> None:
        self._verdict = self._verdict or ("DeadlineExceeded", "it ran past activeDeadlineSeconds")
        self.wake()

    def _failure(self) -> tuple[str, str] | None:
        limit, most = self.spec.get("backoffLimit"), self.spec.get("maxFailedIndexes")
        if limit is None:
            limit = 6 if self._per_index is None else inf
        if self._verdict:
            return self._verdict
        if self._failed > limit:
            return "BackoffLimitExceeded", f"{self._failed} failed, and backoffLimit is {limit}"
        lost = len(self._given_up)
        if most is not None and lost > most:
            return "MaxFailedIndexesExceeded", f"{lost} failed, and maxFailedIndexes is {most}"
        if lost and lost + self._succeeded >= (self._completions or 0):
            return "FailedIndexes", f"{lost} of its indexes failed"
        return None

    def _is_complete(self) -> bool:
        wanted = 1 if self._completions is None else self._completions
        all_done = self._succeeded >= wanted and not self.active
        return all_done or meets_success_policy(self.spec, self._done)

    def _finish(self, outcome: str, reason: str, message: str) -> None:
        condition = {"type": outcome, "status": "True", "reason": reason, "message": message}
        condition["lastTransitionTime"] = format_time(self.context.agenda.now())
        status = {"succeeded": self._succeeded, "failed": self._failed, "conditions": [condition]}
        self.context.cluster.set_status(self.obj, status)
        self.stop()

    def _at(self, moment: float, action: Action) -> None:
        self._alarms.append(self.context.agenda.at(moment, action))


def _phase(pod: Obj) -> str | None:
    return (pod.get("status") or EMPTY).get("phase")


def _index_of(pod: Obj) -> int:
    index = annotations_of(pod).get(_INDEX, "")
    return int(index) if index.isdecimal() else -1
