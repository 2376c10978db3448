"""How an attempt ends short of a Binding, and the words for it."""

from dataclasses import dataclass

from moorage.model.errors import ApiError, NodeNotFoundError
from moorage.model.status import Code, Status
from moorage.queue.entry import ERROR, Setback


class BadResultError(Exception):
    """A hook returned something that is an error at its extension point."""

    def __init__(self, result: object) -> None:
        if not isinstance(result, Status):
            super().__init__(f"it returned {result!r:.80}, which this hook may not return")
        elif result.code is Code.ERROR:
            super().__init__(result.message)
        else:
            super().__init__(f"{result.code.value} is not allowed here {result.message}".strip())


class PluginError(Exception):
    """A plugin raised or returned an error. The message names it, as kube-scheduler's does."""

    def __init__(self, point: str, plugin: str, cause: BaseException) -> None:
        if point == "Filter":
            where = f'running "{plugin}" filter plugin'
        elif point == "Score":
            where = f'running Score plugins: plugin "{plugin}" failed with'
        else:
            where = f'running {point} plugin "{plugin}"'
        super().__init__(f"{where}: {describe(cause)}")
        self.plugin = plugin
        self.cause = cause


def is_expected(error: BaseException) -> bool:
    """Whether its message says all, so that a traceback would add nothing."""
    return isinstance(error, BadResultError | ApiError | NodeNotFoundError | PluginError)


def describe(error: BaseException) -> str:
    return str(error) if is_expected(error) else f"{type(error).__name__}: {error}"


@dataclass(frozen=True, slots=True)
class Failure:
    """`status.message` is what the pod's condition will say."""

    status: Status
    setback: Setback = ERROR
    error: BaseException | None = None
    keeps_nomination: bool = False

    @classmethod
    def from_error(cls, error: BaseException) -> "Failure":
        return cls(Status.error(describe(error)), error=error)

    @classmethod
    def after_assume(cls, plugin: str, status: Status, *, binding: bool = False) -> "Failure":
        """A rejection at Reserve or Permit or, if `binding`, at PreBind or Bind."""
        message = status.message if binding else f"0/1 nodes are available: 1 {status.message}."
        if status.code is Code.PENDING:
            setback = Setback(pending_on={plugin}, ignore_rollbacks=binding)
        else:
            setback = Setback({plugin}, ignore_rollbacks=binding, full_backoff=binding)
        return cls(Status(status.code, (message,)), setback)

    @property
    def root_error(self) -> BaseException | None:
        return self.error.cause if isinstance(self.error, PluginError) else self.error

    @property
    def missing_node(self) -> str | None:
        """The node that the error says does not exist."""
        error = self.root_error
        if isinstance(error, NodeNotFoundError):
            return error.node_name
        if isinstance(error, ApiError) and error.status == 404:
            about_a_node = error.details.get("kind") in ("node", "nodes")
            return error.details.get("name") if about_a_node else None
        return None
