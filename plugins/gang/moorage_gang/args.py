"""The plugin's `pluginConfig`."""

from typing import Annotated

from msgspec import Meta, field

from moorage import Args, is_qualified_name

_Seconds = Annotated[int, Meta(ge=0)]


class CoschedulingArgs(Args):
    permit_waiting_time_seconds: _Seconds = 60
    pod_group_backoff_seconds: _Seconds = 0
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 0
    denied_seconds: _Seconds = field(default=0, name="deniedPGExpirationTimeSeconds")
    """What scheduler-plugins called the back-off in its older configs."""
    evict_whole_gangs: bool = True
    write_status: bool = True
    enqueue_volcano_groups: bool = False
    topology_levels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for level in self.topology_levels:
            if not is_qualified_name(level):
                raise ValueError(f"topologyLevels has {level!r}, which is no node label's key")
