"""A third party's plugin: it logs each hook to a file, and answers PreBind as the pod asks."""

import json
import time
from dataclasses import dataclass

from moorage import Change, Plugin, Source, Status, Trigger, hookimpl

ANSWERS = {
    "skip": Status.skip(),
    "skip-bind": Status.skip_bind(),
    "pending": Status.pending("the image is not ready"),
    "unschedulable": Status.unschedulable("the licence is in use"),
    "error": Status.error("the service is down"),
}


@dataclass
class RecorderArgs:
    path: str


def recording(hook):
    def record(self, pod):
        self.note(hook, pod)

    return hookimpl(specname=hook)(record)


class Recorder(Plugin):
    args: RecorderArgs

    pre_enqueue = recording("pre_enqueue")
    pre_filter = recording("pre_filter")
    add_pod = recording("add_pod")
    remove_pod = recording("remove_pod")
    filter = recording("filter")
    pre_score = recording("pre_score")
    score = recording("score")
    normalize_score = recording("normalize_score")
    reserve = recording("reserve")
    unreserve = recording("unreserve")
    permit = recording("permit")
    post_bind = recording("post_bind")

    def __init__(self):
        self.answered = set()

    def note(self, hook, pod):
        with open(self.args.path, "a") as log:
            print(json.dumps([pod.name, hook, time.time()]), file=log)

    @hookimpl
    def queue_sort(self, pod):
        self.note("queue_sort", pod)
        return pod.queued_at

    @hookimpl
    def post_filter(self, pod):
        self.note("post_filter", pod)
        return Status.unschedulable()

    @hookimpl
    async def pre_bind(self, pod):
        self.note("pre_bind", pod)
        asked = pod.labels.get("first-answer")
        if not asked or pod.uid in self.answered:
            return None
        self.answered.add(pod.uid)
        return ANSWERS[asked]  # Any other word raises.

    @hookimpl
    async def bind(self, pod):
        self.note("bind", pod)
        return Status.skip()

    @hookimpl
    def triggers(self):
        return [Trigger(Source.NODE, Change.LABELS)]
