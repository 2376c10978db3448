"""Logs on stderr, as text or as JSON lines. What is passed as `extra` becomes fields."""

import json
import logging
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any, TextIO

from moorage.telemetry.observer import origin_of

Context = Callable[[], Mapping[str, str]]
"""Fields for the line that is being logged, on the thread that logs it."""

EVERY_HOOK = logging.DEBUG - 1
"""The level of `-v 5`."""

_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_QUIET_SECONDS = 60
_KINDS_KEPT = 100_000

log = logging.getLogger("moorage")


class _Text(logging.Formatter):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        given = {str(k): v for k, v in vars(record).items() if k not in _NOT_FIELDS}
        fields = {**self._context(), **given}
        return {name: v for name, v in fields.items() if v is not None and not name.startswith("_")}

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = (f" {name}={_as_json(value)}" for name, value in self.fields(record).items())
        return f"{_timestamp(record)} {record.levelname} {record.message}{''.join(fields)}"

    def format(self, record: logging.LogRecord) -> str:
        # Users' text must not pass for a log line of its own, or drive the terminal.
        lines = super().format(record).split("\n")
        return "\n    ".join(line if line.isprintable() else ascii(line)[1:-1] for line in lines)


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "ts": _timestamp(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "msg": record.getMessage(),
        }
        if record.exc_info:
            line["err"] = self.formatException(record.exc_info)
        return _as_json(line | self.fields(record) | line)


def _as_json(value: object) -> str:
    return json.dumps(value, default=str, skipkeys=True)


def _timestamp(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class _Repeats(logging.Filter):
    """Lets each of moorage's errors through once, then once a minute with a count and no traceback.

    An exception is the same one for every pod if it comes from the same lines.
    """

    def __init__(self, level: int) -> None:
        super().__init__()
        self._level = level
        self._seen: dict[Hashable, tuple[int, float]] = {}
        """How often each came, and when it was last let through."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name != log.name or record.levelno < self._level:
            return True
        fields, now = vars(record), time.monotonic()
        error = fields.get("_error") or (record.exc_info and record.exc_info[1])
        what = (record.msg, origin_of(error)) if error else record.getMessage()
        kind = what, fields.get("plugin"), fields.get("extension_point")
        if len(self._seen) >= _KINDS_KEPT:
            self._seen.clear()
        count, said_at = self._seen.get(kind, (0, now))
        is_due = not count or now - said_at >= _QUIET_SECONDS
        self._seen[kind] = count + 1, now if is_due else said_at
        if count and is_due:
            fields.update(count=count + 1, exc_info=None, exc_text=None)
        return is_due


class _CurrentStderr(logging.StreamHandler[TextIO]):
    """A progress bar replaces the stream while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


def _level(verbosity: int) -> int:
    """Only moorage's loggers and its plugins' go below INFO: libraries log tokens there."""
    return EVERY_HOOK if verbosity >= 5 else logging.DEBUG if verbosity == 4 else logging.NOTSET


def configure_logging(*, as_json: bool, verbosity: int, context: Context = dict) -> None:
    """For the rest of the process's life."""
    handler = logging.StreamHandler()
    handler.setFormatter((_Json if as_json else _Text)(context))
    handler.addFilter(_Repeats(logging.ERROR))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(_level(verbosity))


@contextmanager
def logging_offline(verbosity: int, context: Context) -> Iterator[None]:
    """Simulated time makes hours of retries at once, so warnings are not repeated either."""
    root, handler, repeats = logging.getLogger(), _CurrentStderr(), _Repeats(logging.WARNING)
    handler.setFormatter(_Text(context))
    with ExitStack() as undo:
        for logger, level in ((root, logging.INFO), (log, _level(verbosity))):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        root.addHandler(handler)
        undo.callback(root.removeHandler, handler)
        log.addFilter(repeats)
        undo.callback(log.removeFilter, repeats)
        yield
