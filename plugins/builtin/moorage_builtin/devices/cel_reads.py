"""What a selector reads of a device, as far as its text shows."""

import re
from functools import lru_cache
from typing import NamedTuple

_ANY_READ = re.compile("attributes|capacity")
_PLAIN_READ = re.compile(r"""(attributes|capacity)\[["']([\w.-]+)["']\]\.\??(\w+)\b(?!\s*\()""")
_ATTRIBUTE = r"""device\.attributes\[["'](?P<domain>[\w.-]+)["']\]\.(?P<name>\w+)"""
_LITERAL = r"""(?:"[^"'\\\[]*"|'[^"'\\\[]*')"""
# The operators on both sides bind less tightly, so these are the comparison's whole operands.
_COMPARISON = re.compile(
    rf"""(?:^|\(|&&|\|\|) \s* {_ATTRIBUTE} \s*
         (?P<literals> [=!]=\s*{_LITERAL} | \bin\s*\[\s*(?:{_LITERAL}\s*,\s*)*{_LITERAL}\s*\] )
         (?=\s*(?:$|\)|&&|\|\|))""",
    re.VERBOSE,
)
_METHOD = re.compile(
    rf"{_ATTRIBUTE}\.(?P<method>startsWith|endsWith|contains)\((?P<literals>{_LITERAL})\)"
)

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
        attribute, method = f"{test['domain']}/{test['name']}", test.groupdict().get("method", "")
        for quoted in re.findall(_LITERAL, test["literals"]):
            tests.append(TextTest(attribute, method, quoted[1:-1]))
        return "?"

    rest = expression
    if "//" not in expression:  # A comment can hide an operand's neighbour.
        rest = _METHOD.sub(take_out, _COMPARISON.sub(take_out, expression))
    return Reads(reads, _plain_reads(rest), tests)


def _plain_reads(text: str) -> list[Read]:
    return [(field, f"{domain}/{name}") for field, domain, name in _PLAIN_READ.findall(text)]
