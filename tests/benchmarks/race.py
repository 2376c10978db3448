"""One scheduler against one backlog, on a control plane of its own."""

import asyncio
import json
import os
import re
import ssl
import statistics
import sysconfig
import time
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp

from moorage import Kind
from moorage.testing import ControlPlane, Live, Process
from moorage.testing.binaries import binary
from tests.benchmarks import workloads

PLUGINS = Path(__file__).with_name("plain_plugins.py")
PODS = "/api/v1/namespaces/default/pods"
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
CHANGE = re.compile(rb'{"type":"(\w+)".*?"resourceVersion":"(\d+)"')
STALL_SECONDS = 120
CHANGES_A_SECOND = 5


class Track:
    """A workload, created once through the API server and copied to each contender's etcd."""

    def __init__(self, workload, crd=None):
        self.pod_count, self._changes = len(workload.pods), workload.changes
        with ControlPlane() as plane:
            if crd:
                Live(plane).create_from(crd)
            asyncio.run(_create(plane, workload.objects))
            asyncio.run(_create(plane, workload.pods))
            self._contents = plane.etcd.dump()

    def race(self, scheduler, plugin=None):
        """Pods/s runs from the scheduler's first binding or eviction to its last binding.

        CPU is the whole process, start-up included, until its events are written too.
        """
        with ControlPlane(self._contents) as plane:
            return asyncio.run(self._race(plane, scheduler, plugin))

    def steady(self, scheduler, per_second, seconds):
        """The time from each pod's creation to its binding, as pods arrive at a steady rate."""
        with ControlPlane(self._contents) as plane:
            return asyncio.run(self._steady(plane, scheduler, per_second, seconds))

    async def _race(self, plane, scheduler, plugin):
        async with _connect(plane) as http, _bindings(http) as changes:
            started = time.monotonic()
            with _running(plane, scheduler, plugin) as process:
                times, bound = [], 0
                changing = asyncio.create_task(_keep_sending(http, self._changes()))
                while bound < self.pod_count:
                    kind, _ = await anext(changes)
                    times.append(time.monotonic())
                    bound += kind == "ADDED"
                if not changing.cancel():
                    changing.result()
                events = await _settled_events(http)
                cpu, peak = _cpu_seconds(process.pid), _peak_mib(process.pid)
            problems = workloads.violations((await _get(http, PODS))["items"])
        if events < 0.95 * self.pod_count:
            problems.append(f"only {events} events for {self.pod_count} pods")
        assert not problems, f"{scheduler}: {problems[:3]}"
        return {
            "pods/s": self.pod_count / (times[-1] - times[0]),
            "pods/CPU s": self.pod_count / cpu,
            "peak MiB": peak,
            "first binding s": times[0] - started,
        }

    async def _steady(self, plane, scheduler, per_second, seconds):
        created, waits = {}, []

        async def arrive(http, number):
            await asyncio.sleep(number / per_second)
            created[f"p{number}"] = time.monotonic()
            await _post(http, workloads.pod(f"p{number}"))

        async with _connect(plane) as http, _bindings(http) as changes:
            with _running(plane, scheduler, None):
                await _post(http, workloads.pod("warm-up"))
                await anext(changes)
                await asyncio.sleep(2)
                arrivals = asyncio.gather(*(arrive(http, n) for n in range(per_second * seconds)))
                while len(waits) < per_second * seconds:
                    _, line = await anext(changes)
                    name = json.loads(line)["object"]["metadata"]["name"]
                    waits.append(1000 * (time.monotonic() - created[name]))
                await arrivals
        percentiles = statistics.quantiles(waits, n=100)
        return {"p50 ms": percentiles[49], "p99 ms": percentiles[98]}


@contextmanager
def _running(plane, scheduler, plugin):
    """Both get the same config: the default profile, and no client rate limit to speak of."""
    profile = {"schedulerName": "moorage"}
    if plugin:
        profile["plugins"] = {"multiPoint": {"enabled": [{"name": plugin}]}}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 10000, "burst": 10000},
        "profiles": [profile],
    }
    path = plane.new_path("config.json")
    path.write_text(json.dumps(config))
    if scheduler == "moorage":
        command = [Path(sysconfig.get_path("scripts"), "moorage"), "run"]
        command += [f"--plugin={PLUGINS}"] if plugin == "Unsigned" else []
    else:
        command = [binary(scheduler)]
    process = Process([*command, f"--config={path}", "--secure-port=0"], plane.new_path("log"))
    try:
        yield process
    except TimeoutError:
        raise SystemExit(f"{process.log()[-2000:]}\n{scheduler} stalled") from None
    finally:
        process.kill()


def _connect(plane):
    return aiohttp.ClientSession(
        plane.url,
        headers={"Authorization": f"Bearer {plane.token}"},
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.certificate)),
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=2**20,
        raise_for_status=True,
    )


async def _get(http, path):
    async with http.get(path) as reply:
        return await reply.json()


async def _post(http, obj):
    kind = Kind(obj["apiVersion"], obj["kind"])
    root = f"/{'apis' if kind.group else 'api'}/{kind.api_version}"
    scope = "/namespaces/default" if "namespace" in obj["metadata"] else ""
    async with http.post(f"{root}{scope}/{kind.plural}", json=obj) as reply:
        await reply.read()


async def _keep_sending(http, requests):
    for method, path, body in requests:
        async with http.request(method, path, json=body) as reply:
            await reply.read()
        await asyncio.sleep(1 / CHANGES_A_SECOND)


async def _create(plane, objects):
    left = iter(objects)

    async def work(http):
        for obj in left:
            await _post(http, obj)

    async with _connect(plane) as http:
        await asyncio.gather(*(work(http) for _ in range(16)))


@asynccontextmanager
async def _bindings(http):
    """The changes to bound pods from now on, each as its type and its line."""
    version = (await _get(http, f"{PODS}?limit=1"))["metadata"]["resourceVersion"]

    async def changes(version):
        while True:  # The server ends a watch that falls behind.
            query = f"{PODS}?watch=1&fieldSelector=spec.nodeName!=&resourceVersion={version}"
            async with http.get(query, headers=METADATA_ONLY) as watch:
                while line := await asyncio.wait_for(watch.content.readline(), STALL_SECONDS):
                    kind, version = CHANGE.match(line).groups()
                    version = version.decode()
                    yield kind.decode(), line

    async with aclosing(changes(version)) as stream:
        yield stream


async def _settled_events(http):
    before, count = -1, 0
    while count > before:
        await asyncio.sleep(1)
        page = await _get(http, "/api/v1/namespaces/default/events?limit=1")
        before, count = count, len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
    return count


def _cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _peak_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
