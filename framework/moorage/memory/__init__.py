"""The embedded backend: an API server in memory, for offline commands and tests."""

from moorage.memory.cluster import MemoryCluster

__all__ = ["MemoryCluster"]
