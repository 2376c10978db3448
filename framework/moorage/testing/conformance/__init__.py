"""The conformance check: does a plugin keep the promises that the scheduler relies on?"""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from moorage.model.objects import Obj
from moorage.plugin.base import Plugin
from moorage.plugin.discovery import Registry
from moorage.testing.conformance.bench import Bench, NonconformanceError
from moorage.testing.conformance.checks import CHECKS
from moorage.testing.conformance.samples import Samples, samples_for


def check_plugin(
    plugin: type[Plugin] | str,
    *,
    pods: Iterable[Obj] = (),
    nodes: Iterable[Obj] = (),
    objects: Iterable[Obj] = (),
    args: Obj | None = None,
) -> None:
    """Raise an AssertionError that says what to fix, unless on every sample:

    - PreFilter, Filter, PreScore and Score change nothing,
    - scores are integers from 0 to 100 once normalised,
    - a signature covers all that Filter and Score read,
    - Filter judges the view that it is given, and
    - Unreserve undoes Reserve, can repeat, and can run without it.

    Samples are made up from the strings in the plugin's code. Add `pods` that concern it, and the
    `nodes` and other `objects` that they need, to reach what those cannot.
    """
    __tracebackhide__ = True
    cls = Registry().load(plugin) if isinstance(plugin, str) else plugin
    samples = samples_for(cls, args or {}, [*nodes, *objects, *pods])
    # On a thread of its own, so that it can be called from both plain and async tests.
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(asyncio.run, _first_fault(plugin, args, samples)).result()
    if error:
        name = plugin if isinstance(plugin, str) else plugin.__name__
        raise AssertionError(f"{name}: {error}") from error.__cause__


async def _first_fault(
    plugin: type[Plugin] | str, args: Obj | None, samples: Samples
) -> NonconformanceError | None:
    for check in CHECKS:
        bench = Bench(plugin, args, samples)
        try:
            await bench.open()
            check(bench)
        except NonconformanceError as error:
            return error
        finally:
            await bench.stop()
    return None
