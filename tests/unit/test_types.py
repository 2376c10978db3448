"""What mypy says of a plugin. A line that should get an error says so in a comment."""

import re
from pathlib import Path

from mypy import api

ROOT = Path(__file__).parents[2]
PROGRAM = """
from collections.abc import Generator, Iterator, Mapping
from typing import Any, cast

from moorage import CycleState, NodeInfo, Obj, Plugin, Pod, QueuedPod, Status, Trigger, hookimpl

class Right(Plugin):
    quorum = 3

    @hookimpl
    def filter(self, node: NodeInfo, pod: Pod, spare: int = 0) -> Status | None: ...
    @hookimpl
    def queue_sort(self, pod: Pod) -> int:
        return 0
    @hookimpl
    async def pre_bind(self, state: Mapping[Any, Any]) -> None: ...
    @hookimpl(wrapper=True)
    def score(self) -> Generator[None, int, int]:
        return (yield)
    @hookimpl
    def triggers(self) -> Iterator[Trigger]:
        yield from ()

class Wrong(Plugin):
    @hookimpl
    def filter(self, node: NodeInfo) -> bool:  # may return "Status | None", not "bool"
        return False
    @hookimpl
    def reserve(self, node_name: NodeInfo) -> None: ...  # is given "str" as "node_name"
    @hookimpl
    def permit(self, node: NodeInfo) -> None: ...  # has no argument "node"
    @hookimpl
    async def pre_score(self) -> None: ...  # may not be async
    @hookimpl
    async def bind(self) -> str:  # may return "Status | None", not "str"
        return ""
    @hookimpl
    def prefilter(self) -> None: ...  # Did you mean 'pre_filter'?

def reads(pod: Pod, key: str, other: Mapping[str, Any]) -> Mapping[str, Any]:
    containers = cast(list[Obj], pod.spec["containers"])
    selector: dict[str, str] = pod.spec["nodeSelector"]
    pod.spec["newField"].anything(pod.spec[key], pod.spec.get("volumes", ()), dict(pod.spec))
    spec = pod.spec
    spec = other
    pod.spec["priority"].upper()  # "int" of "int | Any" has no attribute "upper"
    return pod.spec
"""


def test_mypy_compares_hooks_with_their_specs_and_knows_a_pods_spec(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)  # For the project's settings, and the cache that its own check left.
    (path := tmp_path / "typed_plugin.py").write_text(PROGRAM)
    report, _, _ = api.run([str(path)])
    errors = {int(line): text for line, text in re.findall(r":(\d+): error: (.*)", report)}
    lines = enumerate(PROGRAM.splitlines(), start=1)
    wanted = {number: line.partition("  # ")[2] for number, line in lines if "  # " in line}
    assert errors.keys() == wanted.keys(), report
    assert [text for line, text in wanted.items() if text not in errors[line]] == []
