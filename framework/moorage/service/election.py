"""Leader election on a Lease, by client-go's rules."""

import asyncio
import logging
import math
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import msgspec

from moorage.config.resolved import LeaseConfig
from moorage.kube.credentials import Credentials
from moorage.kube.events import micro_time
from moorage.kube.paths import collection_path, object_path
from moorage.kube.transport import Transport
from moorage.model.errors import ApiError, InputError
from moorage.model.objects import Kind, Obj

log = logging.getLogger("moorage")

LEASE = Kind("coordination.k8s.io/v1", "Lease")

_START_UP_REFUSALS = 2


class LeaseLostError(Exception):
    """Another process may be leading by now."""


def _now() -> float:
    # Unlike the monotonic clock, this one runs on while the machine is suspended.
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Election:
    """Campaigns and renews on a thread of its own, so that a slow plugin cannot cost the Lease.

    A term ends `renew_deadline_seconds` after the last good renewal was *sent*. Rivals wait
    `lease_seconds` from when they *see* it, so the term ends first whatever hangs or pauses.
    Renewing stops while `healthy()` is false.

    `won` tells whether the Lease was taken over, not created. `ended` completes on `resign`, or
    fails with `LeaseLostError`, or with `InputError` if the Lease is forbidden from the start.
    """

    def __init__(
        self, config: LeaseConfig, credentials: Credentials, healthy: Callable[[], bool]
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.won: Future[bool] = Future()
        self.ended: Future[None] = Future()
        for future in (self.won, self.ended):
            future.set_running_or_notify_cancel()  # A waiter that gives up cannot cancel it.
        self._config = config
        self._credentials = credentials
        self._healthy = healthy
        self._name = f"{config.resource_namespace}/{config.resource_name}"
        self._path = object_path(LEASE, config.resource_name, config.resource_namespace)
        self._term_ends = -math.inf
        self._lease: Obj = {}
        self._seen_at = 0.0
        self._resigning: Future[None] = Future()
        self._thread = threading.Thread(target=self._main, name="election", daemon=True)

    @property
    def leading(self) -> bool:
        return _now() < self._term_ends

    def fence(self) -> None:
        if _now() >= self._term_ends:
            raise ApiError(503, f"this process does not hold the Lease {self._name}", "NotLeader")

    def start(self) -> None:
        self._thread.start()

    async def resign(self) -> None:
        """Stop campaigning, and release the Lease if we hold it."""
        if self._thread.is_alive():
            with suppress(Exception):  # The thread may have ended meanwhile.
                self._resigning.set_result(None)
            await asyncio.to_thread(self._thread.join)

    def _main(self) -> None:
        try:
            asyncio.run(self._run())
        except Exception as error:
            self._term_ends = -math.inf
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    async def _run(self) -> None:
        self._transport = Transport(self._credentials)
        self._resigned = asyncio.wrap_future(self._resigning)
        try:
            if await self._campaign():
                await self._hold()
                await self._release()
        finally:
            await self._transport.close()

    async def _campaign(self) -> bool:
        log.info("Campaigning for the Lease %s as %s", self._name, self.identity)
        refusals = 0
        while True:
            began = _now()
            try:
                if self._healthy():
                    existed = await self._read()
                    if self._is_free():
                        began = _now()
                        await self._acquire_or_renew(existed)
                        self._term_ends = began + self._config.renew_deadline
                        log.info("Leading: acquired the Lease %s", self._name)
                        self.won.set_result(existed)
                        return True
            except ApiError as error:
                refusals += error.status in (403, 404, 422) and not self._lease
                if refusals >= _START_UP_REFUSALS:
                    raise InputError(
                        f"cannot use the Lease {self._name}: {error}. Grant get, create and update "
                        "on it, or set leaderElection.resourceNamespace and resourceName."
                    ) from None
                if error.status != 409:  # A rival was quicker.
                    log.warning("Cannot acquire the Lease %s: %s", self._name, error)
            if await self._rest(self._config.retry_period * random.uniform(1, 1.2)):
                return False

    async def _hold(self) -> None:
        """Renew until we resign."""
        period = min(self._config.retry_period, self._config.renew_deadline / 3)
        began, problem = _now(), "the process was paused"
        while not await self._rest(min(began + period, self._term_ends) - _now()):
            began = _now()
            if not self.leading:
                raise LeaseLostError(f"lost the Lease {self._name}: {problem}")
            if not self._healthy():
                problem = "the scheduler is stuck"
                continue
            try:
                await self._renew()
            except ApiError as error:
                problem = str(error)
                log.warning("Cannot renew the Lease %s: %s", self._name, error)
            else:
                problem = "the process was paused"
                if self.leading:  # A term that has ended stays ended.
                    self._term_ends = began + self._config.renew_deadline

    async def _renew(self) -> None:
        try:
            await self._acquire_or_renew(exists=True)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            exists = await self._read()
            if self._holder() not in ("", self.identity):
                raise LeaseLostError(f"lost the Lease {self._name} to {self._holder()}") from None
            await self._acquire_or_renew(exists)

    async def _release(self) -> None:
        self._term_ends = -math.inf
        try:
            if await self._read() and self._holder() == self.identity:
                await self._write(True, holderIdentity="", leaseDurationSeconds=1)
                log.info("Released the Lease %s", self._name)
        except ApiError as error:
            log.warning("Cannot release the Lease %s, so it must expire: %s", self._name, error)

    async def _rest(self, seconds: float) -> bool:
        """Sleep, or return True as soon as we are resigning."""
        done, _ = await asyncio.wait([self._resigned], timeout=max(seconds, 0))
        return bool(done)

    def _spec(self) -> Obj:
        return self._lease.get("spec") or {}

    def _holder(self) -> str:
        return self._spec().get("holderIdentity") or ""

    def _is_free(self) -> bool:
        # By our own clock since we saw it change, so that clocks need not agree.
        expired = _now() >= self._seen_at + self._spec().get("leaseDurationSeconds", 0)
        return self._holder() in ("", self.identity) or bool(expired)

    async def _read(self) -> bool:
        """Fetch the Lease; False if there is none. The holder of a deleted one keeps its term."""
        try:
            lease = await self._call("GET", self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        spec, holder, self._lease = self._spec(), self._holder(), lease
        if self._spec() != spec:
            self._seen_at = _now()
        if self._holder() not in (holder, "", self.identity):
            log.info("Standing by: %s holds the Lease %s", self._holder(), self._name)
        return True

    async def _acquire_or_renew(self, exists: bool) -> None:
        spec: Obj = {"leaseDurationSeconds": math.ceil(self._config.lease_duration)}
        if self._holder() != self.identity:
            spec["holderIdentity"] = self.identity
            spec["acquireTime"] = micro_time(time.time_ns())
            spec["leaseTransitions"] = self._spec().get("leaseTransitions", 0) + exists
        await self._write(exists, **spec)

    async def _write(self, exists: bool, **changes: object) -> None:
        """The `resourceVersion` last read makes an update fail if a rival wrote first."""
        lease = {
            "apiVersion": LEASE.api_version,
            "kind": LEASE.name,
            "metadata": self._lease["metadata"] if exists else {"name": self._config.resource_name},
            "spec": {**self._spec(), "renewTime": micro_time(time.time_ns()), **changes},
        }
        path = self._path if exists else collection_path(LEASE, self._config.resource_namespace)
        self._lease = await self._call("PUT" if exists else "POST", path, lease)

    async def _call(self, method: str, path: str, body: Obj | None = None) -> Obj:
        # Half the deadline, so that one hung request leaves time for another.
        seconds = self._config.renew_deadline / 2
        if self.leading:
            seconds = min(seconds, self._term_ends - _now())
        try:
            async with asyncio.timeout(seconds):
                reply = await self._transport.call(method, path, body)
            return msgspec.json.decode(reply, type=Obj)
        except (TimeoutError, msgspec.DecodeError) as error:
            raise self._transport.no_reply(error) from None
