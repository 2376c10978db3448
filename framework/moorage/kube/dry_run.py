"""In a dry run, what both clients do with a write in place of sending it."""

import logging

import msgspec

log = logging.getLogger("moorage")


def withheld(method: str, path: str, body: object) -> bytes | None:
    """None for a read. A write is answered with its own body, so that its caller goes on."""
    if method.upper() in ("GET", "HEAD"):
        return None
    log.info("Dry run: not sending %s %s", method, path)
    return msgspec.json.encode({"metadata": {}} | (body if isinstance(body, dict) else {}))
