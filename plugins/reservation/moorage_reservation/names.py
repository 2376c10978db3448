"""Names that are stored in clusters. A later release must still read every one."""

from hashlib import sha256

from moorage import Kind

RESERVATION = Kind("scheduling.moorage.dev/v1alpha1", "Reservation")
POD = Kind("v1", "Pod")

GROUP_KIND = "reservation"
"""The kind of group that a Reservation's queued placeholders are."""

REQUIRES = "scheduling.moorage.dev/reservation"
"""A user's annotation: the Reservation outside which this pod must not run."""

TOOK = "scheduling.moorage.dev/hold"
"""The Binding's annotation: the name of the hold that this pod took."""

REMAINDER = "scheduling.moorage.dev/remainder"
"""Tells other plugins that a placeholder is what its consumers have left, and stays beside them."""

STARTS = "scheduling.moorage.dev/start-time"
"""Tells other plugins that a queued placeholder has a booking, and drains nodes by itself."""

LENT = "scheduling.moorage.dev/lent"
"""Tells them, as a JSON resource list, what a hold will take back beyond what it requests."""

PAUSE_FOR = "scheduling.moorage.dev/reservation-uid"
"""A pause pod's label."""

PAUSE_KEEPS = "scheduling.moorage.dev/keeps"
"""A pause pod's annotation: the room it was made for, since admission may change its requests."""


def hold_name(reservation: str, uid: str, task: str, index: int) -> str:
    """Also the pause pod's name. The digest keeps it apart from those of a namesake's holds."""
    return f"{reservation[:160].rstrip('.-')}-{task}-{index}-{digest(f'{uid}/{task}')[:8]}"


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
