"""The plugin's `pluginConfig`."""

from moorage import Args


class ReservationArgs(Args):
    """What the pause pods of `holdWith: Pod` run, and which of a template's keys they get."""

    pause_image: str = "registry.k8s.io/pause:3.10"
    pause_labels: tuple[str, ...] = ()
    # Katalyst takes a pod's NUMA needs from these, so without them no zone would be kept.
    pause_annotations: tuple[str, ...] = (
        "katalyst.kubewharf.io/qos_level",
        "katalyst.kubewharf.io/memory_enhancement",
        "katalyst.kubewharf.io/cpu_enhancement",
    )

    def __post_init__(self) -> None:
        if not self.pause_image.strip():
            raise ValueError("pauseImage is empty; name an image, or leave the field out")
