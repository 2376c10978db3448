"""Tells at start-up of the rights that plugins have declared, and that we lack."""

import asyncio
import logging
from collections.abc import Mapping, Set
from contextlib import suppress

from moorage.kube import KubeCluster
from moorage.model.rights import Right

log = logging.getLogger("moorage")

_PATIENCE_SECONDS = 5


async def warn_of_missing_rights(cluster: KubeCluster, needed: Mapping[str, Set[Right]]) -> None:
    """Or a write's refusal would come only with the first pod that needs it."""

    async def check(plugin: str, rights: list[Right]) -> None:
        if missing := [str(right) for right in rights if not await cluster.allows(right)]:
            log.warning(
                'Plugin "%s" needs to %s, which RBAC forbids. Apply what `moorage rbac` prints.',
                plugin,
                ", ".join(missing),
            )

    # A watch that is refused says so itself.
    checks = [
        check(plugin, sorted(right for right in rights if right.verb not in ("list", "watch")))
        for plugin, rights in needed.items()
    ]
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*checks, return_exceptions=True), _PATIENCE_SECONDS)
