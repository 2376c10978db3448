"""Which of a plugin's resources count in a pod's score."""

from collections.abc import Iterable, Mapping

from moorage_builtin.resources.args import CPU_AND_MEMORY, Resource

STANDARD = ("cpu", "memory", "ephemeral-storage")


def scored_resources(
    resources: Iterable[Resource], requests: Mapping[str, int]
) -> list[tuple[str, int, int]]:
    """Name, weight and the pod's request of each: a GPU counts only for a pod that wants one."""
    return [
        (resource.name, resource.weight or 1, amount)
        for resource in resources or CPU_AND_MEMORY
        if (amount := requests.get(resource.name, 0)) or resource.name in STANDARD
    ]
