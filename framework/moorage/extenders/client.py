"""HTTP calls to one extender."""

import asyncio
import contextlib
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from moorage.config.resolved import ExtenderConfig
from moorage.extenders.tls import make_context, read_pems
from moorage.model.errors import InputError
from moorage.model.objects import Obj

_HEADERS = {"Content-Type": "application/json"}


class ExtenderError(Exception):
    """An extender could not be reached, reported an error, or sent a reply that makes no sense."""


class Client:
    def __init__(self, config: ExtenderConfig) -> None:
        self._config = config
        self._session: aiohttp.ClientSession | None = None
        # The name reaches logs and pods' conditions, so it leaves out any password.
        url = urlsplit(config.url_prefix)
        self.name = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        self._secure = url.scheme == "https"
        try:
            self._pems = read_pems(config.tls)
            self._context = make_context(config.tls.verify, *self._pems)
        except (OSError, ValueError) as error:
            raise InputError(f"extender {self.name}: tlsConfig: {error}.") from None

    async def post(self, verb: str, request: Obj) -> Any:
        try:
            async with asyncio.timeout(self._config.timeout_seconds):
                return await self._exchange(verb, msgspec.json.encode(request))
        except TimeoutError:
            raise self.error(verb, f"no reply within {self._config.timeout_seconds:g}s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise self.error(verb, str(error) or type(error).__name__) from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self.error(verb, f"the reply is not JSON: {error}") from None

    def error(self, verb: str, what: str) -> ExtenderError:
        return ExtenderError(f"failed {verb} with extender at URL {self.name}: {what}")

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    async def _exchange(self, verb: str, body: bytes) -> Any:
        if self._session is None:
            # No limit on connections, or slow binds would hold up the next pod's filter.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        if self._secure:
            self._follow_rotation()
        async with self._session.post(
            f"{self._config.url_prefix.rstrip('/')}/{verb}",
            data=body,
            headers=_HEADERS,
            ssl=self._context,
            server_hostname=(self._secure and self._config.tls.server_name) or None,
        ) as response:
            if response.status != 200:
                raise self.error(verb, f"code {response.status}")
            return msgspec.json.decode(await response.read())

    def _follow_rotation(self) -> None:
        # Files that are half replaced do not load; the old ones serve until they do.
        with contextlib.suppress(OSError, ValueError):
            if (pems := read_pems(self._config.tls)) != self._pems:
                self._context = make_context(self._config.tls.verify, *pems)
                self._pems = pems
