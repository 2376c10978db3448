"""Checks that several plugins' args share. Each raises ValueError with the field and the fix."""

import re
from collections.abc import Collection

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_LABEL_VALUE = re.compile(f"({_NAME})?")
_NAME_RULE = "up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def check_range(field: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise ValueError(f"{field} is {value}, which is not in valid range [{lowest}, {highest}]")


def check_choice(field: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        found = f"is {value!r}" if value else "is missing"
        raise ValueError(f"{field} {found}; choose from {', '.join(choices)}")


def check_label_key(field: str, key: str) -> None:
    if not _LABEL_KEY.fullmatch(key):
        raise ValueError(
            f"{field} has {key!r}, which is not a valid name; "
            f"write an optional prefix such as example.com/, then {_NAME_RULE}"
        )


def check_label_value(field: str, value: str) -> None:
    if not _LABEL_VALUE.fullmatch(value):
        raise ValueError(f"{field} has {value!r}, which is not a label value; write {_NAME_RULE}")
