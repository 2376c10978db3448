"""Paged lists, and whether a kind is served at all."""

import logging
from collections.abc import AsyncIterator, Iterator
from urllib.parse import urlencode

import msgspec

from moorage.kube.decoding import UNDECODABLE, decode_object
from moorage.kube.paths import collection_path, group_path
from moorage.kube.transport import Transport
from moorage.model.errors import ApiError
from moorage.model.objects import Kind, Obj

log = logging.getLogger("moorage")


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion", default="")
    next_page: str = msgspec.field(name="continue", default="")


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None

    def objects(self, kind: Kind) -> Iterator[Obj]:
        """Decoded one at a time, so that a bad one spoils nothing and few are in memory."""
        for raw in self.items or ():
            try:
                yield decode_object(kind, raw)
            except UNDECODABLE as error:
                log.error("Skipping a %s that cannot be decoded: %r", kind.name, error)


async def pages(
    transport: Transport, kind: Kind, size: int, namespace: str = "", label_selector: str = ""
) -> AsyncIterator[Page]:
    """One consistent list. If it takes so long that its snapshot is compacted, that is a 410."""
    path = collection_path(kind, namespace)
    query = {"limit": str(size)}
    if label_selector:
        query["labelSelector"] = label_selector
    while True:
        body = await transport.call("GET", f"{path}?{urlencode(query)}", timeout=None)
        try:
            page = msgspec.json.decode(body, type=Page)
        except ValueError as error:
            raise ApiError(0, f"GET {path}: the reply is not a list: {error}") from None
        yield page
        if not page.metadata.next_page:
            return
        query["continue"] = page.metadata.next_page


async def is_unserved(transport: Transport, kind: Kind, refusal: ApiError) -> bool:
    """Whether a request was refused because the cluster does not have the kind.

    Discovery decides: a 403 comes before the kind is looked up, and a 404 may be a load
    balancer's, which must not empty the cache.
    """
    if refusal.status not in (403, 404):
        return False
    try:
        resources = msgspec.json.decode(await transport.call("GET", group_path(kind)))["resources"]
        return all(resource["name"] != kind.plural for resource in resources)
    except ApiError as error:
        if error.status != 404:
            return False
    except UNDECODABLE:
        return False
    try:
        return await is_api_server(transport)
    except ApiError:
        return False


async def is_api_server(transport: Transport) -> bool:
    reply = await transport.call("GET", "/api", timeout=10)
    return b"APIVersions" in reply
