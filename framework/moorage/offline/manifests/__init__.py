"""The input of an offline command: objects from files, checked against their kinds."""

from moorage.offline.manifests.reading import Manifest, Manifests

__all__ = ["Manifest", "Manifests"]
