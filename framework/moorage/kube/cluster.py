"""The Cluster protocol over HTTP."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from moorage.backend.clock import Clock, WallClock
from moorage.backend.cluster import Event, Sink
from moorage.config.resolved import ClientConfig
from moorage.kube.credentials import Credentials
from moorage.kube.decoding import UNDECODABLE, decode_object
from moorage.kube.discovery import Discovery, is_api_server, is_unserved, server_version
from moorage.kube.events import EventWriter
from moorage.kube.listing import pages, unpaged_if_expired
from moorage.kube.paths import collection_path, object_path, resource_name, segment
from moorage.kube.throttle import Throttle
from moorage.kube.transport import MERGE_PATCH, STRATEGIC_PATCH, Transport
from moorage.kube.watch import Watch
from moorage.model.errors import ApiError, InputError
from moorage.model.objects import NODE, POD, Kind, Obj
from moorage.model.rights import Right
from moorage.model.scope import EVERYTHING, Scope
from moorage.net.client import JSON, Fence, UntrustedError

log = logging.getLogger("moorage")

_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", namespaced=False)
_IN_FLIGHT = 32
_FLUSH_SECONDS = 10


class KubeCluster:
    """Made by `connect`. Bindings, events and other calls each have their own bound on requests
    in flight, so that none of them queues behind another. Every write asks `fence`, if set."""

    live = True

    def __init__(
        self,
        transport: Transport,
        client: ClientConfig,
        clock: Clock,
        watch_seconds: float,
        page_size: int,
        give_up: Callable[[BaseException], None],
    ) -> None:
        self.fence: Fence | None = None
        self.credentials = transport.credentials
        self._transport = transport
        self._discovery = Discovery(transport)
        self._watch_seconds = watch_seconds
        self._page_size = page_size
        self._give_up = give_up
        self._throttle = Throttle(client.qps, client.burst, clock)
        self._event_throttle = Throttle(client.qps, client.burst, clock)
        self._call_slots = asyncio.Semaphore(_IN_FLIGHT)
        self._binding_slots = asyncio.Semaphore(_IN_FLIGHT)
        self._events = EventWriter(self._send_event, clock)
        self._closed = False
        self._watches: dict[Watch, asyncio.Task[None]] = {}
        self._api_client: Any = None

    async def get(self, kind: Kind, name: str, namespace: str = "") -> Obj:
        return await self._call(kind, "GET", object_path(kind, name, namespace))

    async def list(self, kind: Kind, namespace: str = "", *, label_selector: str = "") -> list[Obj]:
        """A kind that is not served is a 404, whatever our permissions."""

        async def read(size: int) -> list[Obj]:
            listing = pages(self._transport, kind, size, Scope(namespace, "", label_selector))
            return [obj async for page in listing for obj in page.objects(kind)]

        async with self._call_slots:
            await self._throttle.wait()
            try:
                return await unpaged_if_expired(read, self._page_size)
            except ApiError as error:
                if await is_unserved(self._transport, kind, error):
                    message = f"the server does not have {resource_name(kind)}"
                    raise ApiError(404, message, "NotFound") from None
                raise

    async def create(self, kind: Kind, obj: Obj) -> Obj:
        path = collection_path(kind, obj.get("metadata", {}).get("namespace") or "default")
        return await self._call(kind, "POST", path, _typed(kind, obj))

    async def update(self, kind: Kind, obj: Obj, *, subresource: str = "") -> Obj:
        metadata = obj["metadata"]
        path = object_path(kind, metadata["name"], metadata.get("namespace", ""), subresource)
        return await self._call(kind, "PUT", path, _typed(kind, obj))

    async def patch(
        self,
        kind: Kind,
        name: str,
        namespace: str = "",
        *,
        patch: Obj,
        subresource: str = "",
        strategic: bool = False,
    ) -> Obj:
        path = object_path(kind, name, namespace, subresource)
        media = STRATEGIC_PATCH if strategic else MERGE_PATCH
        return await self._call(kind, "PATCH", path, patch, media)

    async def delete(
        self,
        kind: Kind,
        name: str,
        namespace: str = "",
        *,
        uid: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        options: Obj = {"gracePeriodSeconds": grace_seconds}
        if uid:
            options["preconditions"] = {"uid": uid}
        await self._send("DELETE", object_path(kind, name, namespace), options)

    async def bind(
        self, namespace: str, name: str, uid: str, node_name: str, annotations: Mapping[str, str]
    ) -> None:
        path = f"/api/v1/namespaces/{segment(namespace)}/pods/{segment(name)}/binding"
        metadata: Obj = {"name": name, "uid": uid}
        if annotations:
            metadata["annotations"] = dict(annotations)
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": metadata,
            "target": {"kind": "Node", "name": node_name},
        }
        async with self._binding_slots:
            await self._throttle.wait()
            await self._transport.call("POST", path, binding, fence=self.fence)

    def record(self, event: Event) -> None:
        self._events.record(event)

    def watch(self, kind: Kind, sink: Sink, scope: Scope = EVERYTHING, asker: str = "") -> None:
        resume = self._nodes_are_current if kind == POD else None
        watch = Watch(
            self._transport,
            self._discovery,
            kind,
            scope,
            asker,
            sink,
            self._watch_seconds,
            self._page_size,
            resume,
        )
        task = self._watches[watch] = asyncio.create_task(watch.run(), name=f"watch {kind.name}")
        task.add_done_callback(self._watch_ended)

    async def catch_up(self) -> None:
        """Return once every sink has had what happened before this call. It takes a second."""
        await asyncio.gather(*(watch.catch_up() for watch in self._watches))

    async def version(self) -> str:
        return await server_version(self._transport)

    async def allows(self, right: Right) -> bool:
        """Whether we have the right. Anyone may ask, and nothing is stored, so no fence applies."""
        resource, _, subresource = right.resource.partition("/")
        asked = right._asdict() | {"resource": resource, "subresource": subresource}
        review = _typed(_REVIEW, {"spec": {"resourceAttributes": asked}})
        reply = await self._transport.call("POST", collection_path(_REVIEW), review)
        return bool(_decode(_REVIEW, reply)["status"]["allowed"])

    def kubernetes_client(self) -> Any:
        if self._api_client is None:
            self._api_client = self.credentials.api_client()
        return self._api_client

    async def close(self, *, flush: bool) -> None:
        for task in self._watches.values():
            task.cancel()
        await asyncio.gather(*self._watches.values(), return_exceptions=True)
        self._closed = True
        await self._events.close(_FLUSH_SECONDS if flush else 0)

    async def _call(
        self, kind: Kind, method: str, path: str, body: Obj | None = None, media: str = JSON
    ) -> Obj:
        return _decode(kind, await self._send(method, path, body, media))

    async def _send(self, method: str, path: str, body: Obj | None, media: str = JSON) -> bytes:
        async with self._call_slots:
            await self._throttle.wait()
            return await self._transport.call(method, path, body, media=media, fence=self.fence)

    async def _send_event(self, method: str, path: str, body: Obj, media: str) -> None:
        await self._event_throttle.wait()
        await self._transport.call(method, path, body, media=media, fence=self._ask_event_fence)

    def _ask_event_fence(self) -> None:
        # The last events tell of the past, so the handover of the Lease need not wait for them.
        if self.fence and not self._closed:
            self.fence()

    async def _nodes_are_current(self) -> None:
        """After an outage, new pods must not arrive before the news that a node has gone."""
        for watch in list(self._watches):
            if watch.kind == NODE and watch.scope == EVERYTHING:
                await watch.current.wait()

    def _watch_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._give_up(error)


def _typed(kind: Kind, obj: Obj) -> Obj:
    return {"apiVersion": kind.api_version, "kind": kind.name, **obj}


def _decode(kind: Kind, reply: bytes) -> Obj:
    try:
        return decode_object(kind, reply)
    except UNDECODABLE as error:
        raise ApiError(0, f"the reply is not a {kind.name}: {error!r}") from None


@asynccontextmanager
async def connect(
    kubeconfig: Path | None,
    client: ClientConfig = ClientConfig(),  # noqa: B008 - it is frozen
    *,
    wait_seconds: float = 0,
    watch_seconds: float = 20,
    page_size: int = 500,
    dry_run: bool = False,
) -> AsyncIterator[KubeCluster]:
    """Reach the API server, trying for `wait_seconds`, or raise `InputError`.

    A watch that is forbidden from its start ends the block with `InputError` too.
    """
    kubeconfig = kubeconfig or (Path(client.kubeconfig) if client.kubeconfig else None)
    # An exec plugin may wait for a person to log in, which is no stall of the loop's.
    credentials = await asyncio.to_thread(Credentials, kubeconfig, dry_run=dry_run)
    owner = asyncio.current_task()
    failures: list[BaseException] = []

    def give_up(error: BaseException) -> None:
        failures.append(error)
        if owner and len(failures) == 1:
            owner.cancel()

    transport = Transport(credentials)
    cluster = KubeCluster(transport, client, WallClock(), watch_seconds, page_size, give_up)
    flush = True
    try:
        await _greet(transport, wait_seconds)
        yield cluster
    except asyncio.CancelledError:
        if owner and failures:
            owner.uncancel()
            raise failures[0] from failures[0].__cause__
        raise
    except Exception:
        flush = False
        raise
    finally:
        await cluster.close(flush=flush and not failures)
        await transport.close()


async def _greet(transport: Transport, wait_seconds: float) -> None:
    deadline = time.monotonic() + wait_seconds
    source, server = transport.credentials.source, transport.credentials.access.endpoint.shown_url
    while True:
        try:
            if await is_api_server(transport):
                return
            raise InputError(f"{source}: {server} is not a Kubernetes API server.")
        except ApiError as error:
            untrusted = isinstance(error.__cause__, UntrustedError)
            if untrusted or error.status == 401 or time.monotonic() >= deadline:
                problem = f"{server} refused it: {error}" if error.status else error
                fix = "credentials" if error.status in (401, 403) else "server and certificates"
                raise InputError(f"{source}: {problem}. Check its {fix}.") from None
            log.warning("Waiting for the API server of %s: %s", source, error)
            await asyncio.sleep(1)
