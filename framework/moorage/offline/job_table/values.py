"""Numbers, lengths of time and sizes, as people type them. Each raises ValueError with the fix."""

import re
from collections.abc import Iterable
from decimal import Decimal


def _units(words: dict[str, float]) -> dict[str, float]:
    return {word: size for spellings, size in words.items() for word in spellings.split()}


SECONDS = _units(
    {
        "us": 1e-6,
        "ms": 1e-3,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
    }
)
BYTES = _units(
    {"b bytes": 1}
    | {f"{p} {p}b": 1000**n for n, p in enumerate("kmgt", start=1)}
    | {f"{p}i {p}ib": 1024**n for n, p in enumerate("kmgt", start=1)}
)

_NUMBER = r"[.,]?\d(?:[\d.,]|[ '\u2019](?=\d{3}(?!\d)))*(?:[eE][+-]?\d{1,2})?"
_AMOUNT = re.compile(rf"\+?({_NUMBER}) *([a-zA-Z]*) *", re.ASCII)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FORMS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other} '\u2019]\d{{2,3}})*[{other} '\u2019]\d{{3}})"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_FEWEST_BYTES = 2**22


class Numbers:
    """Reads `1,500` by the decimal mark that the file's other numbers show, or else by `usual`."""

    def __init__(self, cells: Iterable[str], usual: str | None) -> None:
        shown = set()
        for cell in {cell for cell in cells if "." in cell or "," in cell}:
            if len(marks := _possible_marks(cell)) == 1:
                shown.update(marks)
        self._mark = (shown.pop() if len(shown) == 1 else None) if shown else usual

    def plain(self, text: str) -> Decimal:
        amount = _AMOUNT.fullmatch(text)
        if not amount or amount[2]:
            raise ValueError("is not a number from 0 up; write one such as 2")
        return self._number(amount[1])

    def whole(self, text: str) -> int:
        number = self.plain(text)
        if number != int(number):
            raise ValueError("is not a whole number; write one such as 2")
        return int(number)

    def seconds(self, text: str, unit: float | None) -> float:
        if clock := _CLOCK.fullmatch(text):
            parts = (float((part or "0").replace(",", ".")) for part in clock.groups())
            return sum(n * size for n, size in zip(parts, (86400, 3600, 60, 1), strict=True))
        if re.fullmatch(r"\d+:\d\d", text):
            raise ValueError(f"could be hours or minutes; write {text}:00 or 0:{text}")
        amounts = _AMOUNT.findall(text)
        sizes = [SECONDS.get(word.lower()) for _, word in amounts]
        if is_bare(text):
            sizes = [unit or 1]
        if _AMOUNT.sub("", text) or None in sizes:
            raise ValueError("is not a length of time; write one such as 90s, 1h30m or 01:30:00")
        pairs = zip(amounts, sizes, strict=True)
        return sum(float(self._number(number)) * (size or 0) for (number, _), size in pairs)

    def cores(self, text: str) -> str:
        amount = _AMOUNT.fullmatch(text)
        if not amount or (amount[2].lower() not in ("", "core", "cores") and amount[2] != "m"):
            raise ValueError("is not a number of cores; write one such as 4, 0.5 or 500m")
        return f"{self._number(amount[1]):f}{'m' * (amount[2] == 'm')}"

    def size(self, text: str, unit: float | None) -> str:
        amount = _AMOUNT.fullmatch(text)
        if not amount or (amount[2] and amount[2].lower() not in BYTES) or amount[2] == "m":
            raise ValueError("is not a size; write one such as 512Mi or 64Gi")
        number, unit = self._number(amount[1]), BYTES.get(amount[2].lower(), unit)
        if not unit and 0 < number < _FEWEST_BYTES:
            raise ValueError(f"has no unit; write {text}Gi, or put (GiB) or (MiB) in the header")
        return str(round(number * int(unit or 1)))

    def _number(self, text: str) -> Decimal:
        marks = _possible_marks(text)
        mark = self._mark if _EITHER.fullmatch(text) else next(iter(marks), None)
        if not marks:
            raise ValueError("is not a number; write one such as 1234.5")
        if not mark:
            whole = re.sub(r"\D", "", text)
            decimal = text.rstrip("0").rstrip(".,") if text.endswith("0") else f"{text}0"
            raise ValueError(f"could have thousands or decimals; write {whole} or {decimal}")
        return Decimal(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))


def is_bare(text: str) -> bool:
    """A number with no unit."""
    amount = _AMOUNT.fullmatch(text)
    return bool(amount and not amount[2])


def yes_or_no(text: str) -> bool:
    if text.lower() not in ("yes", "y", "true", "1", "no", "n", "false", "0"):
        raise ValueError("is neither yes nor no; write one of those")
    return text.lower() in ("yes", "y", "true", "1")


def _possible_marks(number: str) -> list[str]:
    return [mark for mark, form in _FORMS.items() if form.fullmatch(number)]
