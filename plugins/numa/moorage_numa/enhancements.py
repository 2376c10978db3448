"""Reads what a pod asks of Katalyst's agent."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

QOS_LEVEL = "katalyst.kubewharf.io/qos_level"
MEMORY_ENHANCEMENT = "katalyst.kubewharf.io/memory_enhancement"
CPU_ENHANCEMENT = "katalyst.kubewharf.io/cpu_enhancement"

_NUMA_NUMBER = "katalyst.kubewharf.io/numa_number"
_NUMA_IDS = "katalyst.kubewharf.io/numa_ids"
_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


class Enhancements(NamedTuple):
    """With none of these, a pod is ordinary: it runs in the zones that no pod is bound to."""

    dedicated: bool = False
    binding: bool = False
    exclusive: bool = False
    zone_count: int = 0
    zone_ids: tuple[int, ...] = ()
    problem: str = ""


def is_shared(annotations: Mapping[str, str]) -> bool:
    return annotations.get(QOS_LEVEL, "shared_cores") == "shared_cores"


def is_dedicated(annotations: Mapping[str, str]) -> bool:
    return annotations.get(QOS_LEVEL) == "dedicated_cores"


def read_enhancements(annotations: Mapping[str, str]) -> Enhancements:
    dedicated = is_dedicated(annotations)
    if not (dedicated or (MEMORY_ENHANCEMENT in annotations and is_shared(annotations))):
        return Enhancements()
    try:
        memory = _flags(annotations, MEMORY_ENHANCEMENT, '{"numa_binding": "true"}')
        binding = memory.get("numa_binding") == "true"
        if not (dedicated and binding):
            return Enhancements(dedicated, binding)
        cpu = _flags(annotations, CPU_ENHANCEMENT, f'{{"{_NUMA_NUMBER}": "2"}}')
        ids = _zone_ids(cpu.get(_NUMA_IDS, ""))
        count = len(ids) or _zone_count(cpu.get(_NUMA_NUMBER, ""))
    except ValueError as error:
        # The agent reads a malformed value as off, and a shared pod can run like that.
        return Enhancements(dedicated, problem=str(error) if dedicated else "")
    return Enhancements(dedicated, binding, memory.get("numa_exclusive") == "true", count, ids)


def _flags(annotations: Mapping[str, str], key: str, example: str) -> dict[str, str]:
    try:
        return msgspec.json.decode(str(annotations.get(key) or "{}"), type=dict[str, str])
    except msgspec.DecodeError as error:
        raise _malformed(key, error, f"a JSON object of strings, such as {example}") from None


def _zone_count(text: str) -> int:
    if not re.fullmatch("[0-9]{0,4}", text):
        raise _malformed(CPU_ENHANCEMENT, f"numa_number is {text!r}", 'a number, such as "2"')
    return int(text or 0)


def _zone_ids(text: str) -> tuple[int, ...]:
    ids: set[int] = set()
    for part in text.split(",") if text else ():
        match = _RANGE.fullmatch(part.strip())
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise _malformed(CPU_ENHANCEMENT, f"numa_ids is {text!r}", 'a list, such as "0,2-3"')
        ids.update(span)
    return tuple(sorted(ids))


def _malformed(key: str, cause: object, fix: str) -> ValueError:
    return ValueError(f"annotation {key} is malformed ({cause}); write {fix}")
