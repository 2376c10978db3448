"""moorage behind the faulty proxy, and the checks that must hold after any fault."""

import json
from collections import Counter
from pathlib import Path

from moorage import parse_resources
from tests.e2e.proxy import POD_WATCH

PROBE = Path(__file__).with_name("probe.py")


class Rig:
    def __init__(self, live, proxy):
        self.live = live
        self.proxy = proxy
        self._reports = {}

    def start(self, *args, user=None, direct=False, **config):
        """Start moorage with the Probe plugin, through the proxy unless `direct`."""
        user = user or {"token": self.live.service_account_token()}
        route = [] if direct else [f"--kubeconfig={self.proxy.kubeconfig(user)}"]
        config["profiles"] = [{"plugins": {"multiPoint": {"enabled": [{"name": "Probe"}]}}}]
        report = self.live.control_plane.new_path("report.json")
        process = self.live.start_moorage(
            config, f"--plugin={PROBE}", *route, *args, env={"PROBE_REPORT": str(report)}
        )
        self._reports[process] = report
        return process

    def start_leading(self, *args, **config):
        process = self.start(*args, **config)
        self.live.until(lambda: self.report(process), what="moorage to lead")
        if not config.get("direct"):
            self.live.until(lambda: self.proxy.watching(POD_WATCH))
        return process

    def report(self, process):
        """What the Probe last saw; empty until the process leads."""
        path = self._reports[process]
        return json.loads(path.read_text()) if path.exists() else {}

    def wait_log(self, process, text):
        self.live.until(lambda: text in process.log(), what=f"{text!r} in the log")

    def wait_assumed(self, process, pod):
        name = pod["metadata"]["name"]
        self.live.until(lambda: name in self.report(process).get("assumed", ()))

    def release(self, pod):
        self.live.patch(pod, {"metadata": {"labels": {"hold": None}}})

    def assert_recovered(self, process, *, pending=0, timeout=60):
        """All pods but `pending` are bound, the ledger is true, and no node is overcommitted."""
        problem = None

        def settled():
            nonlocal problem
            problem = self._problem(process, pending)
            return problem is None

        try:
            self.live.until(settled, timeout)
        except AssertionError as error:
            raise AssertionError(f"{problem} ({error})") from None

    def _problem(self, process, pending):
        pods = {pod["metadata"]["uid"]: pod["spec"] for pod in self.live.list("v1", "Pod")}
        bound = {uid: spec["nodeName"] for uid, spec in pods.items() if spec.get("nodeName")}
        if len(pods) - len(bound) != pending:
            return f"{len(pods) - len(bound)} pods are pending, not {pending}"
        used = Counter()
        for uid, node_name in bound.items():
            requests = pods[uid]["containers"][0]["resources"].get("requests")
            used[node_name] += parse_resources(requests).get("cpu", 0)
        room = {
            node["metadata"]["name"]: parse_resources(node["status"]["allocatable"])["cpu"]
            for node in self.live.list("v1", "Node")
        }
        if over := [name for name in room if used[name] > room[name]]:
            return f"{over} are overcommitted"
        truth = {
            "ledger": bound,
            "assumed": [],
            "pods": sorted(pods),
            "cpu": {name: used[name] for name in room},
        }
        report = self.report(process)
        for part, true in truth.items():
            if report.get(part) != true:
                return f"the scheduler's {part} is {report.get(part)!s:.500}, not {true!s:.500}"
        return None
