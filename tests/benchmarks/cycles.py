"""Scheduling cycles in process, on the embedded backend. Each figure is a ratio in one run."""

import asyncio
import gc
import json
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from moorage.backend.clock import VirtualClock
from moorage.config import resolve_config
from moorage.memory import MemoryCluster
from moorage.plugin.discovery import Registry
from moorage.runtime import Driver, Scheduler
from tests.benchmarks import workloads
from tests.benchmarks.plain_plugins import Signed

NODES = 5000
ROUNDS, PODS_A_ROUND = 20, 50
PACKAGES = ("Coscheduling", "Reservation", "NodeResourceTopologyMatch")


class _Populated(MemoryCluster):
    """Lists some running pods without keeping them, as an API server in another process would."""

    live = True  # So that placed pods are kept as `moorage run` keeps them.
    placed = 0

    def watch(self, kind, sink, *scope):
        super().watch(kind, sink, *scope)
        template = json.dumps(_running_pod())
        for i in range(self.placed if kind.name == "Pod" else 0):
            text = template.replace("SERIAL", f"{i:012}").replace("APP", f"app{i % 1000}")
            sink.put(json.loads(text.replace("NODE", f"n{i % NODES}")))


def _running_pod():
    """About what a Deployment's pod looks like once it runs: 2.3 kB of JSON."""
    at = "2026-01-01T00:00:00Z"
    pod = workloads.pod("APP-5d9c7b6f4-SERIAL", app="APP", node="NODE")
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "APP-5d9c7b6f4",
        "uid": "0" * 36,
    }
    pod["metadata"] |= {"uid": f"{'0' * 24}SERIAL", "creationTimestamp": at}
    pod["metadata"] |= {"ownerReferences": [owner | {"controller": True}]}
    pod["metadata"]["labels"]["pod-template-hash"] = "5d9c7b6f4"
    token = {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}
    pod["spec"]["volumes"] = [{"name": "kube-api-access", "projected": {"sources": [token]}}]
    pod["spec"]["containers"][0]["env"] = [
        {"name": f"SETTING_{n}", "value": "x" * 20} for n in range(8)
    ]
    pod["spec"]["tolerations"] = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
        for key in ("not-ready", "unreachable")
    ]
    types = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    report = {"name": "main", "imageID": "sha256:" + "0" * 64, "containerID": "0" * 64}
    pod["status"] = {
        "phase": "Running",
        "startTime": at,
        "conditions": [{"type": t, "status": "True", "lastTransitionTime": at} for t in types],
        "containerStatuses": [report | {"state": {"running": {"startedAt": at}}}],
    }
    return pod


class Bench:
    """The default profile, plus some plugins, on a cluster that `basic` pods keep arriving at."""

    def __init__(self, *plugins, nodes=NODES, placed=0, parked=0):
        clock = VirtualClock()
        self.cluster = _Populated(clock)
        self.cluster.placed = placed
        for obj in workloads.nodes(nodes) + [
            workloads.pod(f"big{i}", cpu=64) for i in range(parked)
        ]:
            self.cluster.load(obj)
        enabled = {"multiPoint": {"enabled": [{"name": name} for name in plugins]}}
        document = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [{"schedulerName": "moorage", "plugins": enabled}],
        }
        config = resolve_config(document, Registry(classes=[Signed]))
        self.scheduler = Scheduler(config, self.cluster, clock, seed=1)
        self.driver = Driver(self.scheduler, clock)
        self.cycles, self.rounds = [], []

    async def round(self, rule="basic"):
        await self.driver.settle()
        bound = len(self.cluster.bindings)
        round_start = time.perf_counter()
        for i in range(PODS_A_ROUND):
            self.cluster.load(workloads.pod(f"p{bound + i}", rule))
        for _ in range(PODS_A_ROUND):
            start = time.perf_counter()
            await self.scheduler.schedule_one()
            self.cycles.append(time.perf_counter() - start)
        await self.driver.settle()
        self.rounds.append(time.perf_counter() - round_start)
        assert len(self.cluster.bindings) == bound + PODS_A_ROUND

    @property
    def cycle_ms(self):
        return 1000 * statistics.median(self.cycles)


class Bare:
    """Fit, LeastAllocated and BalancedAllocation in NumPy, and nothing else."""

    def __init__(self):
        self.room = [np.full(NODES, amount) for amount in (32_000, 128 * 2**30, 110)]
        self.used = [np.zeros(NODES, np.int64) for _ in self.room]
        self.cycles = []

    async def round(self):
        asked = (100, 500 * 2**20, 1)
        for _ in range(PODS_A_ROUND):
            start = time.perf_counter()
            cpu, memory, pods = (used + more for used, more in zip(self.used, asked, strict=True))
            all_cpu, all_memory, all_pods = self.room
            fits = (cpu <= all_cpu) & (memory <= all_memory) & (pods <= all_pods)
            free = (all_cpu - cpu) * 100 // all_cpu + (all_memory - memory) * 100 // all_memory
            balance = (1 - np.abs(cpu / all_cpu - memory / all_memory) / 2) * 100
            best = np.where(fits, free // 2 + balance.astype(np.int64), -1).argmax()
            for used, more in zip(self.used, asked, strict=True):
                used[best] += more
            self.cycles.append(time.perf_counter() - start)

    cycle_ms = Bench.cycle_ms


def _in_turns(*benches):
    """Taking turns gives each the same share of whatever else the machine is doing."""

    async def run():
        for number in range(ROUNDS):
            for bench in benches:
                await bench.round()
            if number == 0:
                gc.freeze()  # As `moorage run` does once it has synced.

    asyncio.run(run())
    gc.unfreeze()
    return benches


def cycle():
    bare, plain, signed, unused = _in_turns(Bare(), Bench(), Bench("Signed"), Bench(*PACKAGES))
    return {
        "bare NumPy ms": bare.cycle_ms,
        "cycle ms": plain.cycle_ms,
        "cycle / bare NumPy": plain.cycle_ms / bare.cycle_ms,
        "with a signed plugin / cycle": signed.cycle_ms / plain.cycle_ms,
        "with three unused packages / cycle": unused.cycle_ms / plain.cycle_ms,
    }


def many_nodes():
    few, many = _in_turns(Bench(), Bench(nodes=10 * NODES))
    return {"50,000 nodes / 5,000": many.cycle_ms / few.cycle_ms}


def parked():
    free, crowded = _in_turns(Bench(), Bench(parked=10_000))
    ratio = statistics.median(crowded.rounds) / statistics.median(free.rounds)
    return {"time a pod with 10,000 parked / none": ratio}


def many_pods():
    """In a new process, whose peak memory is then this benchmark's alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_many_pods).result()


def _many_pods():
    few, many = _in_turns(Bench(placed=1500), Bench(placed=150_000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"150,000 placed pods / 1,500": many.cycle_ms / few.cycle_ms, "peak MiB": peak}
