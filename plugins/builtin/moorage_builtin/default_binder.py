"""DefaultBinder."""

from moorage import CycleState, Plugin, Pod, hookimpl


class DefaultBinder(Plugin):
    """Bind a pod by creating its Binding."""

    @hookimpl
    async def bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        await self.handle.bind(state, pod, node_name)
