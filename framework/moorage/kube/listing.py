"""Paged lists."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from moorage.kube.decoding import UNDECODABLE, Json, decode_object
from moorage.kube.paths import collection_path, selectors_of
from moorage.kube.transport import Transport
from moorage.model.errors import ApiError
from moorage.model.objects import Kind, Obj
from moorage.model.scope import Scope

log = logging.getLogger("moorage")

T = TypeVar("T")


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion", default="")
    next_page: str = msgspec.field(name="continue", default="")


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None

    def objects(
        self, kind: Kind, decode: Callable[[Kind, Json], Obj] = decode_object
    ) -> Iterator[Obj]:
        """Decoded one at a time, so that a bad one spoils nothing and few are in memory."""
        for raw in self.items or ():
            try:
                yield decode(kind, raw)
            except UNDECODABLE as error:
                log.error("Skipping a %s that cannot be decoded: %r", kind.name, error)


async def pages(
    transport: Transport, kind: Kind, size: int, scope: Scope, timeout: float | None = None
) -> AsyncIterator[Page]:
    """One consistent list. If it takes so long that its snapshot is compacted, that is a 410."""
    path = collection_path(kind, scope.namespace)
    query = {"limit": str(size), **selectors_of(scope)}
    while True:
        body = await transport.call("GET", f"{path}?{urlencode(query)}", timeout=timeout)
        try:
            page = msgspec.json.decode(body, type=Page)
        except ValueError as error:
            raise ApiError(0, f"GET {path}: the reply is not a list: {error}") from None
        yield page
        if not page.metadata.next_page:
            return
        query["continue"] = page.metadata.next_page


async def unpaged_if_expired(read: Callable[[int], Awaitable[T]], size: int) -> T:
    """`read` lists with a page size. Paging that was too slow once would be so again."""
    try:
        return await read(size)
    except ApiError as error:
        if error.status != 410:
            raise
        log.info("Listing again, in one page: %s", error)
    return await read(0)
