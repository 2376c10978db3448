"""A plugin that shows a test the scheduler's ledger, and dawdles where a pod's labels ask."""

import json
import os
import time
from pathlib import Path

from moorage import Plugin, Status, hookimpl


class Probe(Plugin):
    def __init__(self):
        self._path = Path(os.environ["PROBE_REPORT"])
        self._in_pre_bind = set()
        self.handle.spawn(self._report)

    @hookimpl
    def pre_filter(self, pod):
        if seconds := pod.labels.get("block-seconds"):
            time.sleep(float(seconds))

    @hookimpl
    def permit(self, pod):
        return Status.wait(300) if self._held_at(pod, "permit") else None

    @hookimpl
    async def pre_bind(self, pod):
        self._in_pre_bind.add(pod.uid)
        try:
            while self._held_at(pod, "pre-bind"):
                await self.handle.sleep(0.05)
        finally:
            self._in_pre_bind.discard(pod.uid)

    @hookimpl
    def unreserve(self, pod):
        print(f"Probe: unreserved {pod.name}", flush=True)

    def _held_at(self, pod, point):
        current = self.handle.pods.get(pod.uid)
        return current is not None and current.labels.get("hold") == point

    async def _report(self):
        while True:
            for pod in list(self.handle.waiting_pods.values()):
                if not self._held_at(pod, "permit"):
                    self.handle.allow(pod)
            ledger = self.handle.ledger
            report = {
                "ledger": {uid: entry.pod.node_name for uid, entry in ledger.items()},
                "assumed": [entry.pod.name for entry in ledger.values() if entry.assumed],
                "pods": sorted(self.handle.pods),
                "cpu": {node.name: node.requested.get("cpu", 0) for node in self.handle.nodes},
            }
            draft = self._path.with_suffix(".draft")
            draft.write_text(json.dumps(report))
            draft.replace(self._path)
            await self.handle.sleep(0.1)
