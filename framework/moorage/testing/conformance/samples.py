"""Pods and nodes to try a plugin on: its author's, made-up ones, and variations of both."""

import inspect
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from types import CodeType
from typing import NamedTuple

from moorage.model.objects import Obj
from moorage.testing.builders import make_node, make_pod

BARE_NODE = "sample-bare"

_WORD = re.compile(r"([a-z0-9.-]+/)?[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
_MAX_WORDS = 24
_VALUES = ("1", "2", "true")  # Each can be read as text, and most as a number.
_GPU = "nvidia.com/gpu"
_SECTIONS = ("labels", "annotations")
_SPEC_CHANGES: Obj = {
    "priority": 1000,
    "serviceAccountName": "other",
    "hostNetwork": True,
    "tolerations": [{"operator": "Exists"}],
    "nodeSelector": {"kubernetes.io/os": "linux"},
}


class Samples(NamedTuple):
    """`cluster` has all but the pending pods, which are the author's `given` and the `made_up`."""

    cluster: list[Obj]
    given: list[Obj]
    made_up: list[Obj]
    words: list[str]
    has_given_nodes: bool


def samples_for(cls: type, args: Obj, objects: list[Obj]) -> Samples:
    found = dict.fromkeys(_strings([args, cls], cls.__module__.partition(".")[0], set()))
    # Names with a domain first: they are almost surely labels, annotations or resources.
    words = sorted(filter(_WORD.fullmatch, found), key=lambda word: "/" not in word)[:_MAX_WORDS]
    devices = [_GPU, *(word for word in words if "/" in word)]
    given = [obj for obj in objects if _is_pending_pod(obj)]
    cluster = [obj for obj in objects if not _is_pending_pod(obj)]
    has_nodes = any(obj["kind"] == "Node" for obj in cluster)
    if not has_nodes:
        cluster += _cluster(words, devices)
    made_up = [
        make_pod("sample-plain"),
        make_pod("sample-sized", cpu="1", memory="1Gi"),
        make_pod("sample-devices", cpu="1", resources=dict.fromkeys(devices, 1)),
        *(_marked_pod(f"sample-marked-{value}", words, value) for value in _VALUES),
    ]
    return Samples(cluster, given, made_up, words, has_nodes)


def variations(pod: Obj, words: list[str]) -> Iterator[tuple[str, Obj]]:
    """Pods that differ from `pod` in one way each, and in which."""

    def changed(*path: str | int, to: object = None) -> tuple[str, Obj]:
        twin = parent = deepcopy(pod)
        for step in path[:-1]:
            parent = parent[step] if isinstance(step, int) else parent.setdefault(step, {})  # type: ignore[index]
        parent.pop(str(path[-1]), None)
        if to is not None:
            parent[str(path[-1])] = to
        field = ".".join(map(str, path))
        return f"without {field}" if to is None else f"with {field} = {to!r}", twin

    yield "under another name", deepcopy(pod)
    yield changed("metadata", "namespace", to="other")
    for section in _SECTIONS:
        present = pod["metadata"].get(section) or {}
        for key in dict.fromkeys([*present, *words]):
            yield changed("metadata", section, key, to="2" if present.get(key) == "1" else "1")
            if key in present:
                yield changed("metadata", section, key)
        # The code may compare a label with one of its own words.
        for value in () if present else words:
            if "/" not in value:
                twin = changed("metadata", section, to=dict.fromkeys(words, value))[1]
                yield f"with its {section} set to {value!r}", twin
    for field, value in _SPEC_CHANGES.items():
        yield changed("spec", field, to=value)
    for field in sorted(pod["spec"].keys() - {"containers", "schedulerName"}):
        yield changed("spec", field)
    for at, container in enumerate(pod["spec"]["containers"]):
        yield changed("spec", "containers", at, "image", to="other:1")
        requests = (container.get("resources") or {}).get("requests") or {}
        for name in dict.fromkeys(["cpu", "memory", *requests]):
            for amount in ("3Gi", "40Gi") if name == "memory" else ("3", "7", "24"):
                yield changed("spec", "containers", at, "resources", "requests", name, to=amount)


def _is_pending_pod(obj: Obj) -> bool:
    return obj["kind"] == "Pod" and not obj["spec"].get("nodeName")


def _marked_pod(name: str, words: list[str], value: str, node: str | None = None) -> Obj:
    marks = dict.fromkeys(words, value)
    return make_pod(name, cpu="100m", labels=marks, annotations=marks, node=node)


def _cluster(words: list[str], devices: list[str]) -> Iterator[Obj]:
    """A bare and empty node, and marked ones of several sizes that are more and more full."""
    yield make_node(BARE_NODE)
    for value, cpus, used in zip(_VALUES, (128, 16, 4), (1, 8, 3), strict=True):
        name, marks = f"sample-{cpus}-cpus", dict.fromkeys(words, value)
        yield make_node(
            name,
            cpu=cpus,
            memory=f"{4 * cpus}Gi",
            resources=dict.fromkeys(devices, 8),
            labels=marks,
            annotations=marks,
        )
        load: Obj = {"cpu": f"{used * 1000 - 100}m", "memory": f"{4 * used}Gi", _GPU: used - 1}
        yield make_pod(f"{name}-load", resources=load, node=name)
        if cpus < 128:
            yield _marked_pod(f"{name}-marked", words, value, node=name)


def _strings(value: object, package: str, seen: set[int]) -> Iterator[str]:
    """The string constants that a value leads to, without leaving the plugin's package."""
    if isinstance(value, str):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        for part in _parts(value, package):
            yield from _strings(part, package, seen)


def _parts(value: object, package: str) -> Iterator[object]:
    if isinstance(value, Mapping):
        yield from (*value, *value.values())
    elif isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(value, key=repr)
    elif isinstance(value, CodeType):
        yield from value.co_consts
    elif isinstance(value, staticmethod | classmethod):
        yield value.__func__
    elif (getattr(value, "__module__", None) or "").partition(".")[0] != package:
        return
    elif isinstance(value, type):
        yield from (member for name, member in vars(value).items() if not name.startswith("__"))
        yield vars(value).get("__init__")
        yield getattr(value, "__struct_defaults__", None)
        yield from (a for a in inspect.get_annotations(value).values() if isinstance(a, type))
        yield from value.__bases__
    elif inspect.isfunction(value):
        yield value.__code__
        yield from (value.__globals__.get(name) for name in _names(value.__code__))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
