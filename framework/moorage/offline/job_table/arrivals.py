"""When jobs arrive: as times from the start, or as dates, which count from the earliest."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from moorage.offline.job_table.sheet import Column
from moorage.offline.job_table.values import Numbers, is_bare

_DATE = re.compile(r"\d+([-/.])\d+\1\d+|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.I)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d\d")
_UNSAID = datetime(2000, 1, 1)
_ISO = "write dates as 2026-03-01 09:30:00"
# From 2001 on, as the epoch's seconds and milliseconds, and as a spreadsheet's days.
_EPOCH_SECONDS, _EPOCH_MILLISECONDS, _SERIAL_DAYS = 1e9, 1e12, (36892, 73050)


def arrivals(column: Column, unit: float | None, numbers: Numbers) -> dict[int, float]:
    """By row, in seconds from the start."""
    cells = column.cells
    if any(_DATE.search(cell) and not is_bare(cell) for cell in cells.values()):
        return _from_the_earliest(_dates(column))
    seconds = column.read(lambda cell: numbers.seconds(cell, unit))
    first, last = min(seconds.values(), default=0), max(seconds.values(), default=0)
    if not unit and all(map(is_bare, cells.values())):
        if _SERIAL_DAYS[0] <= first and last <= _SERIAL_DAYS[1]:
            row = min(cells)
            problem = f"{cells[row]!r} could be a spreadsheet's number for a date"
            raise column.error(row, f"{problem}; {_ISO}, or put (s) in the header")
        if first >= _EPOCH_MILLISECONDS:
            seconds = {row: value / 1000 for row, value in seconds.items()}
    return _from_the_earliest(seconds) if first >= _EPOCH_SECONDS else seconds


def _from_the_earliest(moments: dict[int, float]) -> dict[int, float]:
    earliest = min(moments.values())
    return {row: moment - earliest for row, moment in moments.items()}


def _dates(column: Column) -> dict[int, float]:
    day_first = _is_day_first(column)
    dates = column.read(lambda cell: _date(cell, day_first=day_first))
    local = [row for row, date in dates.items() if not date.tzinfo]
    if 0 < len(local) < len(dates):
        raise column.error(local[0], "lacks the time zone that other rows have; add it")
    return {row: d.replace(tzinfo=d.tzinfo or UTC).timestamp() for row, d in dates.items()}


def _is_day_first(column: Column) -> bool:
    found = {row: m for row, cell in column.cells.items() if (m := _YEAR_LAST.match(cell))}
    day_first = any(int(m[1]) > 12 or m[2] == "." for m in found.values())
    month_first = any(int(m[3]) > 12 for m in found.values())
    one_day = len(found) == len(column.cells) and len({m.group(1, 3) for m in found.values()}) == 1
    if found and day_first == month_first and not one_day:
        row = min(found)
        raise column.error(row, f"{column.cells[row]!r} could have the day or month first; {_ISO}")
    return day_first


def _date(text: str, *, day_first: bool) -> datetime:
    if _DATE.search(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        with suppress(ValueError, OverflowError):
            day_first = day_first and bool(_YEAR_LAST.match(text))
            date: datetime = parser.parse(text, default=_UNSAID, dayfirst=day_first, tzinfos=_zone)
            return date
    raise ValueError(f"is not a date, though the column has dates; {_ISO}")


def _zone(name: str | None, offset: int | None) -> int | None:
    """A zone's abbreviation does not say which zone it is."""
    if name and offset is None:
        raise ValueError(name)
    return offset
