"""What a selector reads of a device, as far as its text shows."""

import re
from functools import lru_cache
from typing import NamedTuple

_ANY_READ = re.compile("attributes|capacity")
_PLAIN_READ = re.compile(r"""(attributes|capacity)\[["']([\w.-]+)["']\]\.\??(\w+)\b(?!\s*\()""")
_ATTRIBUTE = r"""device\.attributes\[["'](?P<domain>[\w.-]+)["']\]\.(?P<name>\w+)"""
_LITERAL = r"""(?:"[^"'\\\[]*"|'[^"'\\\[]*')"""
_LIST = rf"\[\s*(?:{_LITERAL}\s*,\s*)*{_LITERAL}\s*\]"
# What binds less tightly than a comparison, and so shows that its operands are whole.
_BEFORE, _AFTER = r"(?P<before>^|\(|&&|\|\|)\s*", r"(?=\s*(?:$|\)|&&|\|\|))"
_TESTS = [
    re.compile(rf"{_BEFORE}{_ATTRIBUTE}\s*(?P<literals>[=!]=\s*{_LITERAL}|\bin\s*{_LIST}){_AFTER}"),
    re.compile(rf"{_BEFORE}(?P<literals>{_LITERAL})\s*[=!]=\s*{_ATTRIBUTE}{_AFTER}"),
    re.compile(
        rf"{_ATTRIBUTE}\.(?P<method>startsWith|endsWith|contains)\((?P<literals>{_LITERAL})\)"
    ),
]

Read = tuple[str, str]
"""`attributes` or `capacity`, and a qualified name."""


class TextTest(NamedTuple):
    """An attribute held against a literal: for equality, or with a `method` of CEL's strings."""

    attribute: str
    method: str
    literal: str


class Reads(NamedTuple):
    """`used` leaves out what is read only for `tests`."""

    all: list[Read]
    used: list[Read]
    tests: list[TextTest]


@lru_cache(maxsize=256)
def reads_of(expression: str) -> Reads | None:
    """None if it may read anything."""
    reads = _plain_reads(expression)
    if len(reads) != len(_ANY_READ.findall(expression)):
        return None
    tests = []

    def take_out(test: re.Match[str]) -> str:
        parts = test.groupdict()
        attribute, method = f"{parts['domain']}/{parts['name']}", parts.get("method", "")
        for quoted in re.findall(_LITERAL, test["literals"]):
            tests.append(TextTest(attribute, method, quoted[1:-1]))
        return f"{parts.get('before', '')} true"

    rest = expression
    for test in () if "//" in expression else _TESTS:  # A comment can hide an operand's neighbour.
        rest = test.sub(take_out, rest)
    return Reads(reads, _plain_reads(rest), tests)


def _plain_reads(text: str) -> list[Read]:
    return [(field, f"{domain}/{name}") for field, domain, name in _PLAIN_READ.findall(text)]
