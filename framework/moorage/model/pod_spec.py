"""`pod.spec` as a type checker sees it. When the program runs, it is the API server's JSON."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

_Text = Literal[
    "hostname",
    "nodeName",
    "preemptionPolicy",
    "priorityClassName",
    "restartPolicy",
    "runtimeClassName",
    "schedulerName",
    "serviceAccountName",
    "subdomain",
]
_Number = Literal["activeDeadlineSeconds", "priority", "terminationGracePeriodSeconds"]
_Flag = Literal["hostIPC", "hostNetwork", "hostPID"]
_Object = Literal["affinity", "nodeSelector", "os", "overhead", "resources", "securityContext"]
_List = Literal[
    "containers",
    "ephemeralContainers",
    "initContainers",
    "resourceClaims",
    "schedulingGates",
    "tolerations",
    "topologySpreadConstraints",
    "volumes",
]
_Key = _Text | _Number | _Flag | _Object | _List | str
T = TypeVar("T")


class PodSpec(Mapping[str, Any]):
    """Unlike a TypedDict it takes any key, and `| Any` lets a value be narrowed as one likes."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, key: _Text) -> str | Any: ...
        @overload
        def __getitem__(self, key: _Number) -> int | Any: ...
        @overload
        def __getitem__(self, key: _Flag) -> bool | Any: ...
        @overload
        def __getitem__(self, key: _Object) -> dict[str, Any] | Any: ...
        @overload
        def __getitem__(self, key: _List) -> list[Any] | Any: ...
        @overload
        def __getitem__(self, key: str) -> Any: ...
        def __getitem__(self, key: str) -> Any: ...

        @overload
        def get(self, key: _Key, /) -> Any | None: ...
        @overload
        def get(self, key: _Key, default: T, /) -> Any | T: ...
        def get(self, key: _Key, default: Any = None, /) -> Any: ...
