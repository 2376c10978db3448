"""For `explain --kubeconfig`: what a plugin reads unannounced comes from the live cluster."""

import asyncio
import builtins
from contextlib import AsyncExitStack
from pathlib import Path

from moorage.backend.cluster import Api
from moorage.config import Config
from moorage.model.errors import ApiError
from moorage.model.objects import Kind, Obj, key_of
from moorage.offline.cluster import OfflineCluster
from moorage.offline.manifests import Manifests


class ReadThrough(OfflineCluster):
    """Its own objects lie over the cluster's, and every write stays here.

    It connects at the first read that needs it, and `stack` ends the connection.
    """

    def __init__(
        self, manifests: Manifests, kubeconfig: Path, config: Config, stack: AsyncExitStack
    ) -> None:
        super().__init__(manifests)
        self._kubeconfig, self._client, self._stack = kubeconfig, config.client, stack
        self._connecting = asyncio.Lock()
        self._api: Api | None = None

    async def get(self, kind: Kind, name: str, namespace: str = "") -> Obj:
        try:
            return await super().get(kind, name, namespace)
        except ApiError:
            return await (await self._live()).get(kind, name, namespace)

    async def list(
        self, kind: Kind, namespace: str = "", *, label_selector: str = ""
    ) -> builtins.list[Obj]:
        own = await super().list(kind, namespace, label_selector=label_selector)
        try:
            live = await (await self._live()).list(kind, namespace, label_selector=label_selector)
        except ApiError as error:
            if error.status != 404 or not self.stored(kind):
                raise
            live = []  # The files have a kind that the cluster has yet to get.
        return sorted([*own, *(o for o in live if key_of(o) not in self.stored(kind))], key=key_of)

    async def _live(self) -> Api:
        from moorage.kube import connect  # The client takes a second to import.

        async with self._connecting:
            if self._api is None:
                self._api = await self._stack.enter_async_context(
                    connect(self._kubeconfig, self._client)
                )
            return self._api
