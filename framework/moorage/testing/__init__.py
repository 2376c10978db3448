"""Test a plugin: builders, a harness on a virtual clock, and a real control plane."""

from moorage.testing.builders import make_node, make_pod

__all__ = ["make_node", "make_pod"]
