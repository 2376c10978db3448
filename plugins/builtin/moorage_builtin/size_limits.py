"""How large a pod may be. To judge a larger one would keep all others waiting for seconds."""

from typing import NamedTuple

from moorage import Status


class Limit(NamedTuple):
    most: int
    what: str

    def refusal(self, count: int) -> Status | None:
        if count <= self.most:
            return None
        return Status.unresolvable(
            f"pod has {count} {self.what}; moorage takes at most {self.most}"
        )


RESOURCES = Limit(128, "kinds of resource")
COMPARING_TOLERATIONS = Limit(32, "tolerations with Gt or Lt")
SELECTOR_PAIRS = Limit(50_000, "pairs of a nodeSelector label and a required node affinity term")
AFFINITY_TERMS = Limit(2000, "pod affinity and anti-affinity terms")
BROAD_TERMS = Limit(32, "pod affinity and anti-affinity terms with NotIn or DoesNotExist but no In")
SPREAD_CONSTRAINTS = Limit(32, "topology spread constraints")
VOLUMES = Limit(256, "volume claims and attachable inline volumes")
UNBOUND_CLAIMS = Limit(32, "unbound volume claims that differ in what they ask")
