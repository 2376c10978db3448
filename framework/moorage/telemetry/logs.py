"""Logs on stderr, as text or as JSON lines."""

import json
import logging
from datetime import UTC, datetime

_DEBUG_VERBOSITY = 4


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return f"{_timestamp(record)} {record.levelname} {record.message}"

    def format(self, record: logging.LogRecord) -> str:
        # Users' text must not pass for a log line of its own, or drive the terminal.
        lines = super().format(record).split("\n")
        return "\n    ".join(line if line.isprintable() else ascii(line)[1:-1] for line in lines)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "ts": _timestamp(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "msg": record.getMessage(),
        }
        if record.exc_info:
            line["err"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _timestamp(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def configure_logging(*, as_json: bool, verbosity: int) -> None:
    """Plugins' loggers show from INFO. Only moorage's own get DEBUG: libraries log tokens there."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    if verbosity >= _DEBUG_VERBOSITY:
        logging.getLogger("moorage").setLevel(logging.DEBUG)
