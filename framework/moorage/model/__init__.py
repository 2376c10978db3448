"""Pods, nodes and the arithmetic on them. Nothing here does I/O."""
