"""Checks that several plugins' args share. Each raises ValueError with the field and the fix."""

from collections.abc import Collection

from moorage import is_qualified_name

_NAME_RULE = "up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def check_range(field: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise ValueError(f"{field} is {value}, which is not in valid range [{lowest}, {highest}]")


def check_choice(field: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        found = f"is {value!r}" if value else "is missing"
        raise ValueError(f"{field} {found}; choose from {', '.join(choices)}")


def check_label_key(field: str, key: str) -> None:
    if not is_qualified_name(key):
        raise ValueError(
            f"{field} has {key!r}, which is not a valid name; "
            f"write an optional prefix such as example.com/, then {_NAME_RULE}"
        )


def check_label_value(field: str, value: str) -> None:
    if value and ("/" in value or not is_qualified_name(value)):
        raise ValueError(f"{field} has {value!r}, which is not a label value; write {_NAME_RULE}")
