"""An attempt in the log: its result and who objected from `-v 4`, and every hook from `-v 5`."""

import logging

from moorage.telemetry.logs import EVERY_HOOK
from moorage.telemetry.observer import AttemptReport

log = logging.getLogger("moorage")


def log_attempt(report: AttemptReport) -> None:
    if not log.isEnabledFor(logging.DEBUG):
        return
    pod = report.pod.key
    about = {"pod": pod, "node": report.node_name or None}
    for point, plugin, status, start, end in report.timings:
        if status not in ("Success", "Skip") or log.isEnabledFor(EVERY_HOOK):
            hook = {"plugin": plugin, "extension_point": point, "seconds": (end - start) / 1e9}
            log.debug("%s at %s: %s", plugin, point, status, extra=about | hook)
    fields = about | {
        "plugin": ",".join(report.plugins) or None,
        "profile": report.profile,
        "result": report.result,
        "attempt": report.attempts,
        "seconds": (report.end - report.start) / 1e9,
    }
    if report.result == "scheduled":
        log.debug("Bound %s to %s", pod, report.node_name, extra=fields)
    else:
        log.debug("%s: %s", pod, report.message, extra=fields)
