"""Gang scheduling for moorage."""

from moorage_gang.plugin import Coscheduling

__all__ = ["Coscheduling"]
