"""HTTP calls to one extender."""

import json
import os
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec

from moorage.config.resolved import ExtenderConfig
from moorage.model.errors import InputError
from moorage.model.objects import Obj
from moorage.net.client import Fence, HttpClient
from moorage.net.endpoint import Endpoint
from moorage.net.tls import load_tls


class ExtenderError(Exception):
    """An extender could not be reached, reported an error, or sent a reply that makes no sense."""


class Client:
    def __init__(self, config: ExtenderConfig) -> None:
        self._config = config
        self._http = HttpClient()
        # The name reaches logs and pods' conditions, so it leaves out any password.
        url = urlsplit(config.url_prefix)
        self.name = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        try:
            self._stamps = self._stamp_files()
            self._endpoint = self._load_endpoint()
        except (OSError, ValueError) as error:
            raise InputError(f"extender {self.name}: tlsConfig: {error}.") from None

    async def post(self, verb: str, request: Obj, fence: Fence | None) -> Any:
        self._follow_rotation()
        body, seconds = msgspec.json.encode(request), self._config.timeout_seconds
        try:
            reply = await self._http.request(
                self._endpoint, "POST", f"/{verb}", body, fence=fence, timeout=seconds
            )
            if reply.status != 200:
                raise self.error(verb, f"code {reply.status}")
            return _first_value(reply.body)
        except TimeoutError:
            raise self.error(verb, f"no reply within {seconds:g}s") from None
        except OSError as error:
            raise self.error(verb, str(error)) from None
        except (ValueError, RecursionError) as error:
            raise self.error(verb, f"the reply is not JSON: {error}") from None

    def error(self, verb: str, what: str) -> ExtenderError:
        return ExtenderError(f"failed {verb} with extender at URL {self.name}: {what}")

    async def close(self) -> None:
        await self._http.close()

    def _load_endpoint(self) -> Endpoint:
        config = self._config
        tls = load_tls(
            config.tls,
            ca_field="caFile or caData",
            identity_fields="certFile or certData, keyFile or keyData",
        )
        return Endpoint(
            config.url_prefix, tls, follow_redirects=True, connect_seconds=config.timeout_seconds
        )

    def _stamp_files(self) -> list[tuple[int, ...]]:
        tls = self._config.tls
        stats = (os.stat(pem) for pem in (tls.ca, tls.certificate, tls.key) if isinstance(pem, str))
        return [(stat.st_ino, stat.st_ctime_ns, stat.st_size) for stat in stats]

    def _follow_rotation(self) -> None:
        # Files that are half replaced do not load; the old ones serve until they do.
        with suppress(OSError, ValueError):
            if (stamps := self._stamp_files()) != self._stamps:
                self._endpoint = self._load_endpoint()
                self._stamps = stamps


def _first_value(body: bytes) -> Any:
    """As in Go, whatever follows it is not read."""
    try:
        return msgspec.json.decode(body)
    except msgspec.DecodeError:
        body = body.lstrip()
        _, end = json.JSONDecoder().raw_decode(body.decode("latin-1"))  # A character per byte.
        return msgspec.json.decode(body[:end])
