"""A plugin's faults, and the words for them."""

import logging
from traceback import walk_tb

from moorage.model.errors import ApiError, InputError, NodeNotFoundError
from moorage.model.status import Code, Status

log = logging.getLogger("moorage")


class BadResultError(Exception):
    """A hook returned something that is an error there. `advice` says what it may return."""

    def __init__(self, result: object, advice: str = "") -> None:
        self.is_mistake = True
        if not isinstance(result, Status):
            problem = f"it returned {result!r:.80}, which this hook may not return"
        elif result.code is Code.ERROR:
            self.is_mistake, problem, advice = False, result.message, ""
        else:
            problem = f"{result.code.value} is not allowed here {result.message}".strip()
        super().__init__(f"{problem}. Return {advice}" if advice else problem)


class BadScoreError(BadResultError):
    """A score is no integer, or is out of range."""

    def __init__(self, problem: str) -> None:
        super().__init__(Status.error(problem))
        self.is_mistake = True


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


def describe_with_line(error: BaseException) -> str:
    """With the last line that it passed in the file where it left moorage: the plugin's own."""
    lines = [
        (frame.f_code.co_filename, number)
        for frame, number in walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(("moorage.", "pluggy."))
    ]
    own = [f" ({file}, line {number})" for file, number in lines if file == lines[0][0]]
    return describe(error) + "".join(own[-1:])


def failed_to_start(profile: str, plugin: str, why: str) -> InputError:
    return InputError(f"profile {profile!r}: plugin {plugin!r} failed to start: {why}")


def root_cause(error: BaseException | None) -> BaseException | None:
    return error.cause if isinstance(error, PluginError) else error


def trim_traceback(error: BaseException) -> None:
    """Start it at the plugin's own code, if that is in it."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__name__", "").startswith("moorage."):
        entry = entry.tb_next
    error.__traceback__ = entry or error.__traceback__


def is_mistake(point: str, error: BaseException) -> bool:
    """Not so `Status.error`, a node that is gone, or a Binding that the API server refused."""
    if isinstance(error, BadResultError):
        return error.is_mistake
    is_refusal = point == "Bind" and isinstance(error, ApiError)
    return not (is_refusal or isinstance(error, NodeNotFoundError))


def log_fault(subject: str, message: object, error: BaseException | None, **fields: object) -> None:
    """With a traceback, unless that would add nothing."""
    cause = root_cause(error)
    if isinstance(error, PluginError):
        fields |= {"plugin": error.plugin, "extension_point": error.point}
        if is_mistake(error.point, error.cause):
            fields["_error"] = error.cause  # So that it is one error for all pods.
    log.error(
        "%s: %s", subject, message, exc_info=None if _says_all(cause) else cause, extra=fields
    )


def _says_all(error: BaseException | None) -> bool:
    return isinstance(error, BadResultError | ApiError | NodeNotFoundError | PluginError)
