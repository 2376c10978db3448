"""How an attempt ends short of a Binding."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from moorage.model.errors import ApiError, NodeNotFoundError
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Code, Status
from moorage.queue.entry import ERROR, Retry
from moorage.runtime.profile.faults import describe, root_cause


@dataclass(frozen=True, slots=True)
class Failure:
    """`status.message` is what the pod's condition will say."""

    status: Status
    retry: Retry = ERROR
    error: BaseException | None = None
    reasons: Sequence[str] = ()
    """The message's causes, without the number of nodes for each."""
    keeps_nomination: bool = False
    ran_post_filter: bool = False
    preemption: Preemption | None = None
    refused_by_extenders: Collection[str] = ()
    misfit: tuple[Pod, str] | None = None
    """For a group, as `Group.misfit`."""

    @classmethod
    def from_error(cls, error: BaseException) -> "Failure":
        return cls(Status.error(describe(error)), error=error)

    @classmethod
    def after_assume(cls, plugin: str, status: Status, *, binding: bool = False) -> "Failure":
        """A rejection at Reserve or Permit or, if `binding`, at PreBind or Bind."""
        message = status.message if binding else f"0/1 nodes are available: 1 {status.message}."
        if status.code is Code.PENDING:
            retry = Retry(pending_plugins={plugin}, ignore_rollbacks=binding)
        else:
            retry = Retry({plugin}, ignore_rollbacks=binding, full_backoff=binding)
        return cls(Status(status.code, (message,)), retry, reasons=(status.message,))

    @property
    def cause(self) -> str:
        """The message, less its counts of nodes."""
        return ", ".join(self.reasons) or self.status.message

    @property
    def missing_node(self) -> str | None:
        """The node that the error says does not exist."""
        error = root_cause(self.error)
        if isinstance(error, NodeNotFoundError):
            return error.node_name
        if isinstance(error, ApiError) and error.status == 404:
            about_a_node = error.details.get("kind") in ("node", "nodes")
            return error.details.get("name") if about_a_node else None
        return None
