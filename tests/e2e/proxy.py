"""A loopback proxy in front of the API server that misbehaves on request."""

import asyncio
import re
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from moorage.testing.process import free_port

BINDING = r"POST .*/binding"
POD_LIST = r"GET /api/v1/pods\?limit"
POD_WATCH = r"GET /api/v1/pods\?watch"
WATCH = r"GET .*\?watch"
LEASE = r".*/leases"


@dataclass
class Exchange:
    """`line` is the method and the path. `status` is the reply's, also if that was then lost."""

    line: str
    authorization: str
    at: float = field(default_factory=time.monotonic)
    status: int | None = None


@dataclass
class Fault:
    pattern: str
    times: float
    status: int = 0
    retry_after: int | None = None
    lose_reply: bool = False
    hits: int = 0
    ended: bool = False

    def end(self):
        """Stop matching, and let the requests that were held go on."""
        self.ended = True


@dataclass(eq=False)
class _Stream:
    line: str
    reply: web.StreamResponse
    frozen: bool = False


class Proxy:
    """A context manager. Patterns are regular expressions for the start of `METHOD /path?query`."""

    def __init__(self, control_plane):
        self._plane = control_plane
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self.exchanges = []
        self._faults = []
        self._streams = set()
        self._revoked = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._await(self._open())
        return self

    def __exit__(self, *_):
        self._await(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def kubeconfig(self, user):
        return self._plane.write_kubeconfig(user, {"server": self.url})

    def seen(self, pattern):
        return [exchange for exchange in self.exchanges if re.match(pattern, exchange.line)]

    def refuse(self, pattern, status, *, times=float("inf"), retry_after=None):
        return self._add(Fault(pattern, times, status, retry_after))

    def lose_reply(self, pattern, *, times=1):
        """Pass the request on, and cut the connection in place of the reply."""
        return self._add(Fault(pattern, times, lose_reply=True))

    def hold(self, pattern, *, times=float("inf")):
        """Keep requests from the server until the fault is ended."""
        return self._add(Fault(pattern, times))

    def revoke(self, authorization):
        """Answer 401 to a token from now on; the API server would trust it for 10 s more."""
        self._revoked.add(authorization)

    def cut(self):
        """Reset every connection."""
        self._await(self._cut())

    def freeze(self, pattern):
        """Leave the matching watches that are open now half-open: silent, and never closed."""
        streams = self._open_streams(pattern)
        for stream in streams:
            stream.frozen = True
        return len(streams)

    def inject(self, pattern, data):
        for stream in self._open_streams(pattern):
            self._await(stream.reply.write(data))

    def watching(self, pattern):
        return bool(self._open_streams(pattern))

    def _open_streams(self, pattern):
        return [s for s in list(self._streams) if re.match(pattern, s.line) and not s.frozen]

    def _add(self, fault):
        self._faults = [f for f in self._faults if not f.ended and f.hits < f.times] + [fault]
        return fault

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _open(self):
        trust = ssl.create_default_context(cafile=self._plane.certificate)
        self._upstream = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=["Accept-Encoding"],
        )
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        identity.load_cert_chain(self._plane.certificate, self._plane.key)
        self._listener = await self._loop.create_server(
            self._server, "127.0.0.1", self._port, ssl=identity
        )

    async def _close(self):
        self._listener.close()
        await self._cut()
        handlers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in handlers:
            task.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)
        await self._upstream.close()

    async def _cut(self):
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()

    def _take_fault(self, line):
        for fault in self._faults:
            if not fault.ended and fault.hits < fault.times and re.match(fault.pattern, line):
                fault.hits += 1
                return fault
        return None

    async def _handle(self, request):
        with suppress(aiohttp.ClientError, OSError):
            if (reply := await self._relay(request)) is not None:
                return reply
        if request.transport:
            request.transport.abort()
        return web.Response(status=502)

    async def _relay(self, request):
        body = await request.read()
        line = f"{request.method} {request.raw_path}"
        exchange = Exchange(line, request.headers.get("Authorization", ""))
        self.exchanges.append(exchange)
        revoked = exchange.authorization in self._revoked
        fault = Fault(line, 1, 401) if revoked else self._take_fault(line)
        if fault and fault.status:
            exchange.status = fault.status
            wait = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
            return web.Response(status=fault.status, text="injected fault", headers=wait)
        while fault and not (fault.lose_reply or fault.ended):
            await asyncio.sleep(0.01)
        url = self._plane.url + request.raw_path
        async with self._upstream.request(
            request.method, url, data=body or None, headers=request.headers
        ) as answer:
            exchange.status = answer.status
            if fault and fault.lose_reply:
                return None
            headers = {
                h: v for h, v in answer.headers.items() if h in ("Content-Type", "Retry-After")
            }
            if not re.match(WATCH, line):
                return web.Response(status=answer.status, body=await answer.read(), headers=headers)
            reply = web.StreamResponse(status=answer.status, headers=headers)
            await reply.prepare(request)
            await self._pump(answer, _Stream(line, reply))
            return reply

    async def _pump(self, answer, stream):
        self._streams.add(stream)
        try:
            async for chunk in answer.content.iter_any():
                if not stream.frozen:
                    await stream.reply.write(chunk)
            if stream.frozen:
                await asyncio.Event().wait()
        finally:
            self._streams.discard(stream)
