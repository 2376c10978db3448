"""Reads what scheduling needs from a live cluster. It only ever lists."""

from pathlib import Path

from moorage.backend.cluster import Api
from moorage.config import Config
from moorage.model.errors import ApiError, InputError
from moorage.model.objects import Kind, Obj, OptionalKind
from moorage.offline.cluster import OfflineCluster
from moorage.offline.manifests import Manifests
from moorage.offline.manifests.schema import KNOWN
from moorage.offline.scheduler import synced_scheduler

# Whatever the config, so that one snapshot serves to compare several.
_ALWAYS = [
    known.kind for name, known in KNOWN.items() if name not in ("Deployment", "DaemonSet", "Job")
]


async def read_cluster(kubeconfig: Path | None, config: Config) -> tuple[list[Obj], list[str]]:
    """The built-in kinds and those that plugins watch, with notes on what is missing."""
    from moorage.kube import connect  # The client takes a second to import.

    watched = await _watched_kinds(config)
    objects, forbidden = [], []
    async with connect(kubeconfig, config.client) as cluster:
        for key, versions in ({(k.group, k.name): [k] for k in _ALWAYS} | watched).items():
            kind = versions[0]
            try:
                objects += await _in_the_first_served(cluster, versions)
            except ApiError as error:
                if error.status == 403 and (key not in watched or isinstance(kind, OptionalKind)):
                    forbidden.append(kind.plural)
                else:
                    fix = " Use credentials that may list them." if error.status == 403 else ""
                    raise InputError(
                        f"cannot list the cluster's {kind.plural}: {error}.{fix}"
                    ) from None
    left_out = f"left out what these credentials may not list: {', '.join(forbidden)}"
    return objects, [left_out] if forbidden else []


async def _in_the_first_served(api: Api, versions: list[Kind]) -> list[Obj]:
    for kind in versions:
        try:
            return await api.list(kind)
        except ApiError as error:
            if error.status != 404:
                raise
    return []


async def _watched_kinds(config: Config) -> dict[tuple[str, str], list[Kind]]:
    empty = OfflineCluster(Manifests())
    await synced_scheduler(config, empty)
    return empty.watched
