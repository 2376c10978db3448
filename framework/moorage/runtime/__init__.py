"""The engine, over any backend. `scheduler` builds it, and `loop` shows what it does."""

from moorage.runtime.commit.at_work import pod_at_work
from moorage.runtime.commit.stalls import stalled_condition
from moorage.runtime.decide.explain import Explanation, GroupExplanation
from moorage.runtime.decide.verdict import Verdict
from moorage.runtime.driver import Driver
from moorage.runtime.dry_run import DryRun
from moorage.runtime.profile.running import running_hook
from moorage.runtime.scheduler import Scheduler

__all__ = [
    "Driver",
    "DryRun",
    "Explanation",
    "GroupExplanation",
    "Scheduler",
    "Verdict",
    "pod_at_work",
    "running_hook",
    "stalled_condition",
]
