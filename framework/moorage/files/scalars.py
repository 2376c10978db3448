"""What an unquoted YAML scalar means to kubectl: YAML 1.1 without dates or base 60, then JSON."""

import math
import re
import unicodedata

Scalar = str | int | float | bool | None

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|[1-9][0-9]{0,19})")
_OCTAL = re.compile(r"[-+]?0[0-7]*")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def resolve(text: str) -> Scalar:
    """Raises ValueError for what JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or text.startswith("._"):
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is not a number that Kubernetes accepts. Quote it if it is text.")
    digits = text.replace("_", "")
    base = 8 if _OCTAL.fullmatch(digits) else 0
    if (base or _INTEGER.fullmatch(digits)) and -(2**63) <= (whole := int(digits, base)) < 2**64:
        return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # JSON does not tell 1e3 or 1000.0 from 1000.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def as_key(value: object) -> str:
    """A mapping key as JSON has it. Raises ValueError."""
    if isinstance(value, str):
        if not value.isascii():
            _refuse_invisible(value)
        return value
    if isinstance(value, int | float):
        return str(value).lower()
    if value is None:
        raise ValueError("a key is empty or null. Quote it if it is text.")
    raise ValueError(
        "a key is a list or a mapping. If this is a template with {{ }}, render it first."
    )


def _refuse_invisible(key: str) -> None:
    """Text pasted from a web page is indented with characters that YAML takes for letters."""
    for character in (key[0], key[-1]):
        if character != " " and unicodedata.category(character) in ("Zs", "Cf"):
            raise ValueError(
                f"the key {key!r} has an invisible {unicodedata.name(character).lower()} "
                f"(U+{ord(character):04X}). Use plain spaces."
            )
