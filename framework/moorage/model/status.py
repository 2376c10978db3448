"""What a hook says when it has something other than success (None) to report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from moorage.model.pod import Pod


class Code(Enum):
    """kube-scheduler's status codes, and SkipBind."""

    ERROR = "Error"
    UNSCHEDULABLE = "Unschedulable"
    UNRESOLVABLE = "UnschedulableAndUnresolvable"
    WAIT = "Wait"
    SKIP = "Skip"
    PENDING = "Pending"
    SKIP_BIND = "SkipBind"


_REJECTIONS = (Code.UNSCHEDULABLE, Code.UNRESOLVABLE, Code.PENDING)


@dataclass(frozen=True, slots=True)
class Status:
    """A hook's verdict. Leave node names out of reasons, so that they can be counted.

    If a node is merely short of some of the resources that pods request, `lacks` may name them.
    A group then sleeps through the end of any pod that requested none of them.

    A rejection may also give a cheap test, `until(pod)`: a mask over `handle.nodes`, or a bool for
    all, that is False where this plugin would still refuse the pod, even if it preempted. Other
    pods' ends then earn it no cycle until the remaining nodes have room for what it `lacks`.
    Of the pods that share a sub-queue, group, priority, requests and deadline, only the first is
    tested. If anything but a pod's end changes the answer, call `handle.retry_rejected`.
    """

    code: Code
    reasons: tuple[str, ...] = ()
    timeout: float = 0
    lacks: tuple[str, ...] = field(default=(), compare=False, repr=False)
    until: Callable[[Pod], Any] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def unschedulable(cls, *reasons: str) -> Status:
        """The pod does not fit, but might once other pods are evicted."""
        return cls(Code.UNSCHEDULABLE, reasons)

    @classmethod
    def unresolvable(cls, *reasons: str) -> Status:
        """The pod does not fit, and no eviction would help."""
        return cls(Code.UNRESOLVABLE, reasons)

    @classmethod
    def pending(cls, *reasons: str) -> Status:
        """The pod waits for one of this plugin's triggers, then is retried with no back-off."""
        return cls(Code.PENDING, reasons)

    @classmethod
    def error(cls, *reasons: str) -> Status:
        """Something went wrong. The pod is retried after a back-off."""
        return cls(Code.ERROR, reasons)

    @classmethod
    def wait(cls, timeout: float) -> Status:
        """From Permit: hold the pod's room for up to `timeout` seconds (15 minutes at most)."""
        return cls(Code.WAIT, timeout=timeout)

    @classmethod
    def skip(cls) -> Status:
        """This plugin has nothing to do for this pod."""
        return _SKIP

    @classmethod
    def skip_bind(cls) -> Status:
        """From PreBind: keep the pod's room, but make no Binding."""
        return cls(Code.SKIP_BIND)

    @property
    def is_rejection(self) -> bool:
        """Whether this is a verdict on the pod (unschedulable, unresolvable or pending)."""
        return self.code in _REJECTIONS

    @property
    def message(self) -> str:
        return ", ".join(map(str, self.reasons))


_SKIP = Status(Code.SKIP)
