"""The engine: profiles, the scheduling cycle and the binding cycle, over any backend."""

from moorage.runtime.driver import Driver
from moorage.runtime.explanation import Explanation
from moorage.runtime.scheduler import Scheduler

__all__ = ["Driver", "Explanation", "Scheduler"]
