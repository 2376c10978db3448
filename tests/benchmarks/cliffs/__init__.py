"""Workloads on which a scheduler's cost can leap, in process, each as a multiple of a plain pod's.

A workload is a function from a number of nodes to a `Cliff`.
"""

import asyncio
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tests.benchmarks.cliffs import constraints, crowds, hardware, sharing
from tests.benchmarks.cliffs.measuring import plain_pods_for

WORKLOADS = {
    workload.__name__.replace("_", "-"): workload
    for module in (crowds, constraints, hardware, sharing)
    for workload in module.WORKLOADS
}


def measure(name, nodes):
    """In a new process, so that no workload collects another's garbage."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure, name, nodes).result()


def _measure(name, nodes):
    return asyncio.run(plain_pods_for(WORKLOADS[name](nodes), nodes))
