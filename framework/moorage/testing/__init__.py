"""Test a plugin: builders, a harness on a virtual clock, and a real control plane."""

from moorage.testing.builders import make_node, make_pod
from moorage.testing.control_plane import ControlPlane
from moorage.testing.harness import Harness
from moorage.testing.live import Live
from moorage.testing.process import Process

__all__ = ["ControlPlane", "Harness", "Live", "Process", "make_node", "make_pod"]
