"""A plugin's faults, and the words for them."""

import logging

from moorage.model.errors import ApiError, NodeNotFoundError
from moorage.model.status import Code, Status

log = logging.getLogger("moorage")


class BadResultError(Exception):
    """A hook returned something that is an error at its extension point."""

    def __init__(self, result: object) -> None:
        if not isinstance(result, Status):
            super().__init__(f"it returned {result!r:.80}, which this hook may not return")
        elif result.code is Code.ERROR:
            super().__init__(result.message)
        else:
            super().__init__(f"{result.code.value} is not allowed here {result.message}".strip())


class BadScoreError(BadResultError):
    """A score is no integer, or is out of range."""

    def __init__(self, problem: str) -> None:
        super().__init__(Status.error(problem))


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
        self.point = point
        self.plugin = plugin
        self.cause = cause


def describe(error: BaseException) -> str:
    return str(error) if _says_all(error) else f"{type(error).__name__}: {error}"


def root_cause(error: BaseException | None) -> BaseException | None:
    return error.cause if isinstance(error, PluginError) else error


def log_fault(subject: str, message: object, error: BaseException | None) -> None:
    """With a traceback, unless that would add nothing."""
    cause = root_cause(error)
    log.error("%s: %s", subject, message, exc_info=None if _says_all(cause) else cause)


def _says_all(error: BaseException | None) -> bool:
    return isinstance(error, BadResultError | ApiError | NodeNotFoundError | PluginError)
