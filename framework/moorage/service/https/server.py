"""The HTTPS server. It has a thread of its own, so that it can say when scheduling is stuck."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from aiohttp import web

from moorage.event_loop import run_loop
from moorage.kube.credentials import Credentials
from moorage.kube.transport import Transport
from moorage.model.errors import InputError
from moorage.runtime import Scheduler
from moorage.service.https.access import AccessReviews
from moorage.service.https.options import HttpsOptions
from moorage.service.https.routes import application
from moorage.service.https.tls import server_context
from moorage.telemetry.recorder import Recorder

log = logging.getLogger("moorage")

_STOP_SECONDS = 1


@contextmanager
def serve(
    options: HttpsOptions,
    scheduler: Scheduler,
    recorder: Recorder,
    credentials: Credentials,
    alive: Callable[[], bool],
) -> Iterator[None]:
    tls = server_context(options.certificate, options.key, options.limits)
    scheduler_loop = asyncio.get_running_loop()
    stop: Future[None] = Future()

    async def run(listener: socket.socket) -> None:
        transport = Transport(credentials)
        app = application(scheduler, scheduler_loop, recorder, alive, AccessReviews(transport))
        # aiohttp's own log of a malformed request would quote its headers.
        quiet = logging.Logger("http", logging.CRITICAL)
        runner = web.AppRunner(app, access_log=None, logger=quiet, shutdown_timeout=_STOP_SECONDS)
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=tls).start()
        await asyncio.wrap_future(stop)
        await runner.cleanup()
        await transport.close()

    with _listen(options) as listener:
        # On asyncio's own loop, each failed handshake would leave 300 kB for the collector.
        thread = threading.Thread(target=lambda: run_loop(run(listener)), daemon=True)
        thread.start()
        log.info("Serving HTTPS on %s, port %d", *listener.getsockname()[:2])
        try:
            yield
        finally:
            stop.set_result(None)
            thread.join(2 * _STOP_SECONDS)


def _listen(options: HttpsOptions) -> socket.socket:
    address, port = options.address, options.port
    if address is None:
        # The kubelet's probes come to the pod's address. On a laptop, nobody else need reach it.
        in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        address = ("::" if socket.has_dualstack_ipv6() else "0.0.0.0") if in_a_pod else "127.0.0.1"
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    both = address == "::" and socket.has_dualstack_ipv6()
    try:
        return socket.create_server((address, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise InputError(
            f"cannot listen on {address}, port {port}: {error.strerror}. Choose another "
            "--bind-address or --secure-port, or serve nothing with --secure-port=0."
        ) from None
