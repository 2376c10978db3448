"""What the pods that a what-if has placed would have taken at Reserve."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from moorage import Handle, Pod, WhatIf

T = TypeVar("T")


class Notes(Generic[T]):
    """One book's entries in `WhatIf.notes`. Each lasts while one of its pods stays in place."""

    def put(self, what_if: WhatIf, pod: Pod, key: Hashable, value: T) -> None:
        """From `try_reserve`. Pods that share a thing each put the same value."""
        earlier = () if self.get(what_if, key) is None else what_if.notes[self, key][1]
        what_if.notes[self, key] = value, (*earlier, what_if.added[pod.uid])

    def get(self, what_if: WhatIf | None, key: Hashable) -> T | None:
        if what_if is None or next(self.users(what_if, key), None) is None:
            return None
        value: T = what_if.notes[self, key][0]
        return value

    def users(self, what_if: WhatIf, key: Hashable) -> Iterator[Pod]:
        pods: tuple[Pod, ...] = what_if.notes.get((self, key), (None, ()))[1]
        return (pod for pod in pods if pod is what_if.added.get(pod.uid))


def all_give_back(handle: Handle, what_if: WhatIf | None, uids: set[str]) -> bool:
    """Whether the what-if has removed all these real pods, and none can have written yet."""
    return (
        what_if is not None
        and what_if.removed.keys() >= uids
        and all(uid in handle.waiting_pods for uid in uids)
    )
