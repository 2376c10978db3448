"""Lets pytest run `async def` tests of a plugin with no marker, setting or further package."""

import asyncio
import inspect
import sys
from functools import wraps

import pytest


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> None:
    """Only gets a coroutine that no async plugin took, which pytest would fail as it is."""
    test = pyfuncitem.obj
    # A project that merely shares an environment with moorage is left alone.
    if inspect.iscoroutinefunction(test) and "moorage.testing.harness" in sys.modules:

        @wraps(test)
        def run(**fixtures: object) -> object:
            pyfuncitem.obj = test
            return asyncio.run(test(**fixtures))

        pyfuncitem.obj = run
