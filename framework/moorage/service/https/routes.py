"""The HTTPS routes: health is open, and the rest needs a token that RBAC allows."""

import asyncio
import logging
from collections.abc import Callable

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from moorage.model.errors import ApiError
from moorage.model.objects import Obj
from moorage.runtime import Scheduler
from moorage.service.https import configz, debug
from moorage.service.https.access import AccessReviews
from moorage.telemetry.recorder import Recorder

log = logging.getLogger("moorage")

_OPEN = ("/healthz", "/livez", "/readyz")
_BUSY_SECONDS = 10


def application(
    scheduler: Scheduler,
    scheduler_loop: asyncio.AbstractEventLoop,
    recorder: Recorder,
    alive: Callable[[], bool],
    reviews: AccessReviews,
) -> web.Application:
    """Runs on a loop of its own, so it reads the scheduler's state on `scheduler_loop`."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN:
            return await handler(request)
        try:
            status = await reviews.status_for(
                request.headers.get("Authorization", ""), request.path
            )
        except ApiError as error:
            log.warning("Could not check who asks for %r: %s", request.path, error)
            return _text(503, "the API server could not check the token")
        if status == 401:
            return _text(401, "Unauthorized: send a bearer token")
        if status == 403:
            return _text(403, "Forbidden: RBAC must allow get on this nonResourceURL")
        return await handler(request)

    async def live(_: web.Request) -> web.Response:
        return _text(200, "ok") if alive() else _text(500, "the scheduling loop is stuck")

    async def ready(request: web.Request) -> web.Response:
        if not scheduler.is_synced:
            return _text(500, "the cache is not synced")
        if scheduler.lifecycle.is_due:
            return _text(500, f"waiting for {scheduler.lifecycle.starting or 'plugins'} to start")
        return await live(request)

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=recorder.metrics.exposition(), headers=headers)

    def showing(read: Callable[..., Obj | None]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            async def encoded() -> bytes | None:
                found = read(*request.match_info.values())
                return None if found is None else msgspec.json.encode(found)

            reading = asyncio.run_coroutine_threadsafe(encoded(), scheduler_loop)
            try:
                body = await asyncio.wait_for(asyncio.wrap_future(reading), _BUSY_SECONDS)
            except TimeoutError:
                return _text(503, "the scheduling loop is busy")
            if body is None:
                return _text(404, "this process knows nothing about that")
            return web.Response(body=body, content_type="application/json")

        return handle

    app = web.Application(middlewares=[guard])
    routes: dict[str, Handler] = {
        "/healthz": live,
        "/livez": live,
        "/readyz": ready,
        "/metrics": metrics,
        "/configz": showing(lambda: {"componentconfig": configz.configuration(scheduler.config)}),
        "/debug/queue": showing(lambda: debug.queue(scheduler)),
        "/debug/nodes": showing(lambda: debug.nodes(scheduler)),
        "/debug/nodes/{name}": showing(lambda name: debug.nodes(scheduler, name)),
        "/debug/pods/{namespace}/{name}": showing(
            lambda namespace, name: debug.last_decision(recorder, f"{namespace}/{name}")
        ),
    }
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    return app


def _text(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=text, headers={"X-Content-Type-Options": "nosniff"})
