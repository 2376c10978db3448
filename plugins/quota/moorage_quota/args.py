"""The two plugins' `pluginConfig`."""

from moorage import Args


class CapacitySchedulingArgs(Args):
    reclaim_for_fairness: bool = False
    lend_unassigned: bool = True
    min_runtime_seconds: int = 0
    write_status: bool = True

    def __post_init__(self) -> None:
        _check_seconds("minRuntimeSeconds", self.min_runtime_seconds)


class BackfillArgs(Args):
    wait_seconds: int = 300

    def __post_init__(self) -> None:
        _check_seconds("waitSeconds", self.wait_seconds)


def _check_seconds(field: str, seconds: int) -> None:
    if not 0 <= seconds < 2**31:
        raise ValueError(f"{field} is {seconds}; write a number of seconds from 0 to {2**31 - 1}")
