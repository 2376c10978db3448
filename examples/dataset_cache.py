"""A score fed by an outside service, and a PreBind that is Pending until the service is ready."""

import logging
from typing import Annotated

import aiohttp
import msgspec

from moorage import Args, NodeInfo, Plugin, Pod, Status, Trigger, hookimpl

DATASET = "example.com/dataset"
Report = dict[str, dict[str, Annotated[int, msgspec.Meta(ge=0, le=100)]]]
"""By dataset and node, the percentage that is cached."""

log = logging.getLogger(__name__)


class DatasetCacheArgs(Args):
    url: str
    refresh_seconds: Annotated[float, msgspec.Meta(gt=0)] = 10


class DatasetCache(Plugin):
    """Send a pod to the node that has most of its dataset, and bind it once all is there."""

    args: DatasetCacheArgs

    def __init__(self) -> None:
        self._cached: Report = {}
        self._waiting: dict[str, Pod] = {}

    @hookimpl
    async def start(self) -> None:
        await self._refresh()
        self.handle.spawn(self._keep_fresh)

    @hookimpl
    def pre_score(self, pod: Pod) -> Status | None:
        return None if DATASET in pod.labels else Status.skip()

    @hookimpl
    def score(self, pod: Pod, node: NodeInfo) -> int:
        return self._percent(pod, node.name)  # No I/O here: every queued pod would wait for it.

    @hookimpl
    def pre_bind(self, pod: Pod, node_name: str) -> Status | None:
        if DATASET not in pod.labels or self._percent(pod, node_name) == 100:
            return None
        self._waiting[pod.uid] = pod
        return Status.pending(f"dataset {pod.labels[DATASET]} is not cached yet")

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return []  # Only the service's news helps, and `_refresh` passes that on.

    def _percent(self, pod: Pod, node_name: str) -> int:
        return self._cached.get(pod.labels.get(DATASET, ""), {}).get(node_name, 0)

    async def _keep_fresh(self) -> None:
        while True:
            await self.handle.sleep(self.args.refresh_seconds)
            await self._refresh()

    async def _refresh(self) -> None:
        """A failure stops nothing, not even the start: only pods with a dataset need the report."""
        try:
            report = await self._fetch()
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            log.warning("Keeping the last report, since %s failed: %r", self.args.url, error)
        else:
            if report != self._cached:
                self._cached, waiting, self._waiting = report, self._waiting, {}
                self.handle.activate(waiting.values())

    async def _fetch(self) -> Report:
        timeout = aiohttp.ClientTimeout(total=5)
        async with aiohttp.request("GET", self.args.url, timeout=timeout) as reply:
            reply.raise_for_status()
            return msgspec.json.decode(await reply.read(), type=Report)
