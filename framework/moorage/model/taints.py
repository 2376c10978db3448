"""Taints, and the tolerations that answer them."""

import re
from typing import NamedTuple

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and self._accepts(taint.value)
        )

    def _accepts(self, value: str) -> bool:
        if self.operator in ("", "Equal"):
            return self.value == value
        if self.operator in ("Gt", "Lt") and is_int64(value) and is_int64(self.value):
            excess = int(value) - int(self.value)
            return excess > 0 if self.operator == "Gt" else excess < 0
        return self.operator == "Exists"


def is_int64(text: str) -> bool:
    """Whether Gt and Lt can compare it: decimal, with no plus sign and no leading zero."""
    return bool(_INTEGER.fullmatch(text)) and -(2**63) <= int(text) < 2**63
