"""Faults. A pod that does not fit is not one: it gets a Status."""

from asyncio import CancelledError, current_task
from collections.abc import Mapping
from typing import Any

PLUGIN_FAULTS = (Exception, CancelledError, SystemExit)
"""What to catch around a plugin's code: neither a `sys.exit` nor a CancelledError of its own may
stop the scheduler. Around an await, raise it again if `is_being_cancelled`."""


def is_being_cancelled() -> bool:
    task = current_task()
    return task is not None and task.cancelling() > 0


class InputError(Exception):
    """A user's file, flag or plugin is wrong. The message says where, what and how to fix it."""


class MisuseError(TypeError):
    """A plugin did what is wrong whatever the pod. The message says what to write instead."""


class ApiError(Exception):
    """The API server refused a call. `status` is its HTTP code, or 0 when no reply came."""

    def __init__(
        self, status: int, message: str, reason: str = "", details: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.details = details or {}

    @property
    def is_transient(self) -> bool:
        """Whether the same call may succeed later: there was no reply, or a 401, 408, 429 or 5xx.

        A 401 passes once the token is renewed. A conflict does not: see `update_on_conflict`.
        """
        return self.status in (0, 401, 408, 429) or self.status >= 500


class NodeNotFoundError(Exception):
    """Raise from any hook to fail the attempt. If the API server agrees, the node is forgotten."""

    def __init__(self, node_name: str) -> None:
        super().__init__(f'node "{node_name}" not found')
        self.node_name = node_name
