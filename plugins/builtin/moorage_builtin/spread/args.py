"""PodTopologySpread's args."""

from typing import Any

from moorage import Args
from moorage_builtin.validation import check_choice, check_label_key

HOSTNAME = "kubernetes.io/hostname"
HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"


class DefaultConstraint(Args):
    max_skew: int = 0
    topology_key: str = ""
    when_unsatisfiable: str = ""
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    match_label_keys: tuple[str, ...] = ()
    label_selector: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.max_skew <= 0:
            raise ValueError(f"maxSkew is {self.max_skew}; it must be 1 or more")
        if not self.topology_key:
            raise ValueError(f"topologyKey is missing; name a node label, such as {HOSTNAME}")
        check_label_key("topologyKey", self.topology_key)
        check_choice("whenUnsatisfiable", self.when_unsatisfiable, (HARD, SOFT))
        if self.label_selector is not None:
            raise ValueError(
                "labelSelector is deduced for each pod from its Services and controller; remove it"
            )


SYSTEM_CONSTRAINTS = (
    DefaultConstraint(3, HOSTNAME, SOFT),
    DefaultConstraint(5, "topology.kubernetes.io/zone", SOFT),
)


class PodTopologySpreadArgs(Args):
    default_constraints: tuple[DefaultConstraint, ...] = ()
    defaulting_type: str = "System"

    def __post_init__(self) -> None:
        check_choice("defaultingType", self.defaulting_type or "System", ("System", "List"))
        if self.default_constraints and self.defaulting_type != "List":
            raise ValueError("defaultConstraints need defaultingType: List")
        pairs = [(c.topology_key, c.when_unsatisfiable) for c in self.default_constraints]
        for key, action in pairs:
            if pairs.count((key, action)) > 1:
                raise ValueError(f"defaultConstraints has {key} with {action} twice; remove one")
