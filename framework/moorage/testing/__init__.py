"""Test a plugin: builders, a harness on a virtual clock, a conformance check and a real API server.

pytest imports this in every run, so each name is loaded when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moorage.testing.builders import make_node, make_pod
    from moorage.testing.conformance import check_plugin
    from moorage.testing.control_plane import ControlPlane
    from moorage.testing.harness import Harness
    from moorage.testing.live import Live
    from moorage.testing.process import Process

__all__ = ["ControlPlane", "Harness", "Live", "Process", "check_plugin", "make_node", "make_pod"]

_MODULES = {
    "ControlPlane": "control_plane",
    "Harness": "harness",
    "Live": "live",
    "Process": "process",
    "check_plugin": "conformance",
    "make_node": "builders",
    "make_pod": "builders",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
