"""API objects as JSON, and the names of their kinds."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from moorage.model.errors import MisuseError

Obj = dict[str, Any]
"""An API object, or a part of one, as the API server's JSON has it."""

NEVER_CHANGE = (
    "Pods and nodes are shared. Work on a copy, keep your own values in `state`, "
    "and annotate a pod through state.binding_annotations"
)


class ReadOnly(dict[str, Any]):
    """For a dict that many objects share. Unlike a proxy, it reads as fast and encodes as JSON."""

    __slots__ = ()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise MisuseError(f"this mapping cannot be changed. {NEVER_CHANGE}")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is its maker's to change."""
        return dict, (dict(self),)


EMPTY: Mapping[str, Any] = ReadOnly()


class ApiObject:
    """The parts of the API object `raw`, each empty if it is missing."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def raw(self) -> Obj: ...

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.raw.get("metadata") or EMPTY

    @property
    def spec(self) -> Mapping[str, Any]:
        return self.raw.get("spec") or EMPTY

    @property
    def status(self) -> Mapping[str, Any]:
        return self.raw.get("status") or EMPTY

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.metadata.get("annotations") or EMPTY


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind of API object, for `handle.watch` and `handle.api`: `Kind("v1", "ConfigMap")`.

    One of a group, and with no namespace: `Kind("example.com/v1", "Rack", namespaced=False)`.
    `plural` is needed only where English would guess it wrong.
    """

    api_version: str
    name: str
    namespaced: bool = True
    plural: str = ""

    def __post_init__(self) -> None:
        if not self.plural:
            object.__setattr__(self, "plural", _plural(self.name.lower()))

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class OptionalKind(Kind):
    """A kind that a plugin can do without, so that scheduling never waits for it for long.

    While it cannot be listed, be it for RBAC, a 503 or ten seconds of silence, its store's
    `forbidden` is True. The store keeps what it had, and the list is tried again.
    """

    __slots__ = ()


_IRREGULAR = {"nodemetrics": "nodes", "podmetrics": "pods", "endpoints": "endpoints"}


def _plural(noun: str) -> str:
    if noun in _IRREGULAR:
        return _IRREGULAR[noun]
    if noun.endswith(("s", "x", "ch", "sh")):
        return noun + "es"
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return noun[:-1] + "ies"
    return noun + "s"


POD = Kind("v1", "Pod")
NODE = Kind("v1", "Node", namespaced=False)
NAMESPACE = Kind("v1", "Namespace", namespaced=False)


def key_of(obj: Mapping[str, Any]) -> str:
    """`namespace/name`, or the bare name of a cluster-scoped object."""
    metadata = obj["metadata"]
    name: str = metadata["name"]
    return f"{namespace}/{name}" if (namespace := metadata.get("namespace")) else name


def controller_of(obj: Mapping[str, Any]) -> Obj | None:
    """The entry of the object's `ownerReferences` that is its controller, if it has one."""
    owners: list[Obj] = obj["metadata"].get("ownerReferences") or []
    for owner in owners:
        if owner.get("controller"):
            return owner
    return None


def parse_time(text: str) -> float:
    """An RFC 3339 timestamp as seconds since the epoch."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def format_time(seconds: float) -> str:
    """Seconds since the epoch as the API server writes them."""
    return _formatted(seconds)


@lru_cache(maxsize=8)  # On a virtual clock, many writes share a moment.
def _formatted(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19] + "Z"
