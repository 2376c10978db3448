"""Trying again: after a pause that grows, or on a fresh copy of an object."""

from collections.abc import Callable

from moorage.backend.cluster import Api
from moorage.model.errors import ApiError
from moorage.model.objects import Kind, Obj

_MAX_DOUBLINGS = 64  # Beyond any cap, and far from overflowing a float.


def backoff(failures: int, first: float, longest: float) -> float:
    """Seconds to wait after so many failures in a row: 0, `first`, then doubling to `longest`."""
    if failures <= 0:
        return 0
    return min(first * 2.0 ** min(failures - 1, _MAX_DOUBLINGS), longest)


async def update_on_conflict(
    api: Api,
    kind: Kind,
    name: str,
    namespace: str,
    change: Callable[[Obj], Obj | None],
    *,
    subresource: str = "",
    known: Obj | None = None,
    attempts: int = 8,
) -> Obj:
    """Replace an object with `change(obj)`, without undoing what anyone else has written.

    It starts from `known`, or else reads the object. After a conflict it reads the object and
    calls `change` again, for at most `attempts` writes. `change` leaves its argument as it is
    and returns a changed copy, or None to write nothing. It may raise to give up.

    Returns the server's reply, or the object that needed no change. Raises ApiError: the last
    conflict, any other refusal, or 404 if another object has taken the name meanwhile.
    """
    obj = known or await api.get(kind, name, namespace)
    uid = obj["metadata"].get("uid")
    while (changed := change(obj)) is not None:
        try:
            return await api.update(kind, changed, subresource=subresource)
        except ApiError as error:
            attempts -= 1
            if error.status != 409 or attempts <= 0:
                raise
        obj = await api.get(kind, name, namespace)
        if obj["metadata"].get("uid") != uid:
            raise ApiError(404, f'{kind.name} "{name}" was deleted and created again', "NotFound")
    return obj
