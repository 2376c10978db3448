"""The event loop that a scheduler runs on. uvloop's turns cost a fraction of asyncio's own."""

import sys

if sys.platform == "win32":  # uvloop has no build for it.
    from asyncio import run as run_loop
else:
    from uvloop import run as run_loop

__all__ = ["run_loop"]
