"""NUMA-aware placement for moorage."""

from moorage_numa.plugin import NodeResourceTopologyMatch

__all__ = ["NodeResourceTopologyMatch"]
