"""Sends each task to its pod, follows it to its end, and reports on the BatchSandbox."""

import asyncio
import logging
from collections import Counter
from functools import partial
from typing import Annotated

from msgspec import Meta

from moorage import ApiError, Args, Handle, Obj
from moorage_sandbox import executor
from moorage_sandbox.claims import Claim, Claims, State
from moorage_sandbox.sandboxes import KIND, TEMPLATE, Sandbox

log = logging.getLogger("moorage.sandbox")

_ENDED = (State.SUCCEEDED, State.FAILED)
_MAX_CALLS = 128
_STATUS_PAUSE_SECONDS = 1
_STATUS_RETRY_SECONDS = 10
_REQUIRED_COUNTS = ("replicas", "allocated", "ready")


class BatchSandboxArgs(Args):
    executor_port: Annotated[int, Meta(ge=1, le=65535)] = 5758
    poll_seconds: Annotated[float, Meta(gt=0, le=3600)] = 3


class Dispatcher:
    """One for the process. `profiles` has the args of each profile that enables the plugin."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._claims = handle.shared(Claims)
        self._calls = asyncio.Semaphore(_MAX_CALLS)
        self._stale: dict[str, bool] = {}
        self.profiles: dict[str, BatchSandboxArgs] = {}
        self._claims.on_change = self._on_claim
        self._claims.sandboxes.subscribe(self._on_sandbox)

    def _on_sandbox(self, old: Sandbox | None, new: Sandbox | None) -> None:
        if new and new.declined:
            note = f"Ignoring the annotation {TEMPLATE}: {new.declined}."
            warn = partial(self._handle.record_event, new.reference, "Declined", note, warning=True)
            self._handle.call_later(0, warn)  # A standby says so once it leads.
        elif new and new.template:
            self._report(new.key)
            if old is None or old._replace(status=None) != new._replace(status=None):
                for claim in self._claims.of(new).values():
                    self._on_claim(claim)

    def _on_claim(self, claim: Claim) -> None:
        self._report(claim.owner.key)
        if self._handle.live and not claim.dispatching and self._has_work(claim):
            claim.dispatching = True
            self._handle.spawn(partial(self._follow, claim))

    def _has_work(self, claim: Claim) -> Sandbox | None:
        sandbox = self._claims.sandbox_of(claim.owner)
        is_ours = self._handle.profile_of(claim.pod) in self.profiles
        if sandbox and is_ours and claim.address and claim.state not in _ENDED:
            return sandbox if claim.index < sandbox.replicas else None
        return None

    async def _follow(self, claim: Claim) -> None:
        args = self.profiles[self._handle.profile_of(claim.pod) or ""]
        try:
            while self._has_work(claim):
                async with self._calls:
                    if sandbox := self._has_work(claim):
                        await self._sync(claim, sandbox, args.executor_port)
                if not claim.asked:
                    claim.asked = True
                    self._report(claim.owner.key)
                await self._handle.sleep(args.poll_seconds)
        finally:
            claim.dispatching = False
        self._report(claim.owner.key)

    async def _sync(self, claim: Claim, sandbox: Sandbox, port: int) -> None:
        name = f"{sandbox.name}-{claim.index}"
        try:
            url = executor.base_url(claim.address, port)
            # Ask first, so that a task which has outlived a scheduler is left alone.
            known = await executor.get_state(url, name)
            if known is None and not self._has_work(claim):
                return
            state, code = known or await executor.set_task(url, sandbox.task(claim.index))
            note = (
                f"Task {name} exited with code {code}" if state in _ENDED else f"Task {name} runs"
            )
        except executor.ExecutorError as error:
            state, note = State.UNKNOWN, f"No word of task {name} from the executor: {error}"
        except ValueError as error:
            state, note = State.UNKNOWN, f"Task {name} cannot be built: {error}"
        if state is not claim.state:
            claim.state = state
            self._report(sandbox.key)
            if state is not State.PENDING:
                bad = state in (State.FAILED, State.UNKNOWN)
                self._handle.record_event(claim.pod, f"Task{state.name.title()}", note, warning=bad)

    def _report(self, key: str) -> None:
        """Write the status now or, if it has just been written, after a pause."""
        if key not in self._stale:
            self._handle.spawn(partial(self._write_then_pause, key))
        self._stale[key] = True

    async def _write_then_pause(self, key: str) -> None:
        self._stale[key], pause = False, _STATUS_PAUSE_SECONDS
        try:
            await self._write_status(key)
        except ApiError as error:
            if error.status != 404:
                log.warning("could not write the status of BatchSandbox %s: %s", key, error)
                self._stale[key], pause = True, _STATUS_RETRY_SECONDS
        finally:
            self._handle.call_later(pause, partial(self._end_pause, key))

    def _end_pause(self, key: str) -> None:
        if self._stale.pop(key):
            self._report(key)

    async def _write_status(self, key: str) -> None:
        sandbox = self._claims.sandboxes.get(key)
        if sandbox is None or sandbox.template is None:
            return
        claims = self._claims.of(sandbox).values()
        if any(claim.dispatching and not claim.asked for claim in claims):
            return  # Else a new leader would first report every task as pending.
        states = Counter(claim.state for claim in claims)
        states[State.PENDING] += sandbox.replicas - len(claims)
        current = sandbox.status or {}
        status: Obj = {state.value: states[state] for state in State}
        if all(current.get(field) == count for field, count in status.items()):
            return
        # OpenSandbox's controller counts the pods, but the schema wants the fields from the start.
        status |= {field: 0 for field in _REQUIRED_COUNTS if field not in current}
        await self._handle.api.patch(
            KIND, sandbox.name, sandbox.namespace, patch={"status": status}, subresource="status"
        )
