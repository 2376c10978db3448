"""Reads what scheduling needs from a live cluster. It only ever lists."""

from collections.abc import Collection
from pathlib import Path

from moorage.backend.cluster import Api
from moorage.config import Config
from moorage.model.errors import ApiError, InputError
from moorage.model.objects import Kind, Obj, OptionalKind, key_of
from moorage.model.scope import EVERYTHING, Scope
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
    always = {(kind.group, kind.name): [(kind, EVERYTHING)] for kind in _ALWAYS}
    objects, forbidden, notes = [], [], []
    async with connect(kubeconfig, config.client) as cluster:
        for key, asked in (always | watched).items():
            kind = asked[0][0]
            is_optional = all(isinstance(version, OptionalKind) for version, _ in asked)
            scopes = {scope: None for _, scope in (*always.get(key, ()), *asked)}
            try:
                objects += await _in_the_first_served(cluster, [kind for kind, _ in asked], scopes)
            except ApiError as error:
                if error.status == 403 and (key not in watched or is_optional):
                    forbidden.append(kind.plural)
                elif is_optional:
                    notes.append(f"left out {kind.name}, which cannot be listed: {error}")
                else:
                    fix = " Use credentials that may list them." if error.status == 403 else ""
                    raise InputError(
                        f"cannot list the cluster's {kind.plural}: {error}.{fix}"
                    ) from None
    if forbidden:
        notes.append(f"left out what these credentials may not list: {', '.join(forbidden)}")
    return objects, notes


async def _in_the_first_served(
    api: Api, versions: list[Kind], scopes: Collection[Scope]
) -> list[Obj]:
    for kind in dict.fromkeys(versions):
        try:
            found: dict[str, Obj] = {}
            for scope in [EVERYTHING] if EVERYTHING in scopes else scopes:
                listed = await api.list(kind, scope.namespace, label_selector=scope.label_selector)
                found |= {key_of(obj): obj for obj in filter(scope.matcher(), listed)}
            return list(found.values())
        except ApiError as error:
            if error.status != 404:
                raise
    return []


async def _watched_kinds(config: Config) -> dict[tuple[str, str], list[tuple[Kind, Scope]]]:
    empty = OfflineCluster(Manifests())
    await synced_scheduler(config, empty)
    return empty.watched
