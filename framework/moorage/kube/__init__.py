"""The backend for a real API server."""

from moorage.kube.cluster import KubeCluster, connect

__all__ = ["KubeCluster", "connect"]
