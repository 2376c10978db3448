"""The two calls of the task executor in a sandbox's pod."""

import asyncio
import ipaddress
from typing import Any

import msgspec

from moorage import Obj
from moorage_sandbox.results import State

_TIMEOUT_SECONDS = 3
_MAX_REPLY_BYTES = 4 * 2**20
_SYNC_FAILED = "failed to sync tasks: "


class ExecutorError(Exception):
    """The message never quotes a reply: it ends up in an Event."""


class CannotStartError(ExecutorError):
    """It quotes only the cause, and only from a reply in the executor's own form."""


class _Terminated(msgspec.Struct, rename="camel"):
    exit_code: int = 0


class _ProcessStatus(msgspec.Struct):
    running: dict[str, Any] | None = None
    terminated: _Terminated | None = None


class _Task(msgspec.Struct, rename="camel"):
    name: str = ""
    process_status: _ProcessStatus | None = None


class _Failure(msgspec.Struct):
    message: str


def base_url(pod_ip: str, port: int) -> str:
    try:
        address = ipaddress.ip_address(pod_ip)
    except ValueError:
        raise ExecutorError(f"{pod_ip!r:.60} is not an IP address") from None
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_link_local or address.is_multicast or address.is_unspecified or "%" in pod_ip:
        raise ExecutorError(f"{pod_ip!r:.60} cannot be a pod's address")
    return f"http://[{address}]:{port}" if address.version == 6 else f"http://{address}:{port}"


async def get_state(url: str, name: str) -> tuple[State, int] | None:
    """The task's state and exit code, or None if the executor does not have it."""
    return _state_in(await _call("GET", f"{url}/getTasks"), name)


async def set_task(url: str, task: Obj) -> tuple[State, int]:
    """Make this the executor's only task."""
    reply = await _call("POST", f"{url}/setTasks", [task])
    return _state_in(reply, task["name"]) or (State.PENDING, 0)


async def stop_tasks(url: str) -> None:
    await _call("POST", f"{url}/setTasks", [])


def _cause_in(reply: bytes) -> str:
    try:
        message = msgspec.json.decode(reply, type=_Failure).message
    except (msgspec.DecodeError, RecursionError):
        message = ""
    if message.startswith(_SYNC_FAILED):
        return f"{message.removeprefix(_SYNC_FAILED)!r:.400}"
    return "it answered POST with HTTP 500"


def _state_in(reply: bytes, name: str) -> tuple[State, int] | None:
    try:
        tasks = msgspec.json.decode(reply or b"null", type=list[_Task] | None)
    except (msgspec.DecodeError, RecursionError):
        raise ExecutorError("its reply is not a list of tasks") from None
    for task in tasks or ():
        if task.name == name:
            status = task.process_status or _ProcessStatus()
            if ended := status.terminated:
                return State.FAILED if ended.exit_code else State.SUCCEEDED, ended.exit_code
            return State.PENDING if status.running is None else State.RUNNING, 0
    return None


async def _call(method: str, url: str, body: object = None) -> bytes:
    import aiohttp  # Slow to import, and of no use offline.

    try:
        async with (
            asyncio.timeout(_TIMEOUT_SECONDS),
            aiohttp.request(method, url, json=body, allow_redirects=False) as response,
        ):
            refuses_task = bool(body) and response.status == 500
            if response.status != 200 and not refuses_task:
                raise ExecutorError(f"it answered {method} with HTTP {response.status}")
            reply = bytearray()
            async for chunk in response.content.iter_any():
                reply += chunk
                if len(reply) > _MAX_REPLY_BYTES:
                    raise ExecutorError("its reply is too long")
            if refuses_task:
                raise CannotStartError(_cause_in(bytes(reply)))
            return bytes(reply)
    except TimeoutError:
        raise ExecutorError(f"it did not answer in {_TIMEOUT_SECONDS}s") from None
    except (aiohttp.ClientError, OSError) as error:
        raise ExecutorError(f"it cannot be reached ({type(error).__name__})") from None
