"""What the API server is, and which kinds it serves."""

import asyncio
import logging
import math
import time
from itertools import count

import msgspec

from moorage.kube.decoding import UNDECODABLE
from moorage.kube.paths import group_path
from moorage.kube.transport import Transport
from moorage.model.errors import ApiError
from moorage.model.objects import Kind

log = logging.getLogger("moorage")

_POLL_SECONDS = 2
_BLIND_POLLS = 15
_SILENCE_SECONDS = 10
_ALL_GROUPS = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Discovery:
    """However many kinds are awaited, it asks for one document, which is sent only if changed."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._reading = asyncio.Lock()
        self._read_at = -math.inf
        self._etag = ""
        self._served: set[tuple[str, str]] | None = None

    async def wait_for(self, kind: Kind) -> None:
        """Return when a list is worth another try. If discovery fails, that is now and then."""
        for polls in count(1):
            await asyncio.sleep(_POLL_SECONDS)
            async with self._reading:
                if time.monotonic() - self._read_at >= _POLL_SECONDS:
                    self._read_at = time.monotonic()
                    await self._refresh()
            if self._served is None:
                if polls >= _BLIND_POLLS:
                    return
            elif (kind.api_version, kind.plural) in self._served:
                return

    async def _refresh(self) -> None:
        try:
            self._served, self._etag = await self._read()
        except (ApiError, OSError, *UNDECODABLE) as error:
            if not (isinstance(error, ApiError) and error.status == 304):
                log.debug("Cannot read the API server's kinds: %r", error)
                self._served, self._etag = None, ""

    async def _read(self) -> tuple[set[tuple[str, str]], str]:
        headers = {"Accept": _ALL_GROUPS, "If-None-Match": self._etag}
        stream = await self._transport.stream("/apis", _SILENCE_SECONDS, headers)
        body = bytearray()
        try:
            while chunk := await stream.read():
                body += chunk
        finally:
            stream.close()
        return {
            (f"{group['metadata']['name']}/{version['version']}", resource["resource"])
            for group in msgspec.json.decode(body)["items"]
            for version in group.get("versions") or ()
            for resource in version.get("resources") or ()
        }, stream.etag


async def server_version(transport: Transport) -> str:
    """Such as `v1.34.3-eks-1`; empty if the server does not say."""
    try:
        reply = await transport.call("GET", "/version", timeout=_SILENCE_SECONDS)
        return str(msgspec.json.decode(reply)["gitVersion"])
    except (ApiError, *UNDECODABLE):
        return ""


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
