"""The annotations that time a replay."""

from collections.abc import Mapping
from typing import Any

from moorage.model.objects import EMPTY
from moorage.model.quantity import parse_duration
from moorage.wording import nearest

ARRIVES_AFTER = "scheduling.moorage.dev/arrives-after"
LEAVES_AFTER = "scheduling.moorage.dev/leaves-after"
RUNS_FOR = "scheduling.moorage.dev/runs-for"
_LONGEST_SECONDS = 100 * 365 * 86400


def check_times(holder: Mapping[str, Any], path: str = "") -> None:
    """`holder` is an object or a template whose types are checked. Raises ValueError."""
    for key, value in holder.get("metadata", EMPTY).get("annotations", EMPTY).items():
        if not key.startswith("scheduling.moorage."):
            continue
        meant = nearest(key, (ARRIVES_AFTER, LEAVES_AFTER, RUNS_FOR), 0.93)
        try:
            if meant and meant != key:
                raise ValueError(f"is not a known annotation. Did you mean {meant!r}?")
            if meant and not 0 <= parse_duration(value) <= _LONGEST_SECONDS:
                raise ValueError(f"{value!r} must be from 0s to 100 years")
        except ValueError as error:
            raise ValueError(f"{path}metadata.annotations.{key}: {error}") from None
