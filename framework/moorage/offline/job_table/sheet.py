"""A CSV file's columns: below any title, and without blank rows, comments and totals."""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import charset_normalizer

from moorage.model.errors import InputError
from moorage.offline.job_table.headers import NAME, NAMESPACE, Header, header_of, words_of

T = TypeVar("T")
_Row = tuple[int, list[str]]

_DELIMITERS = ",;\t|"
_ROWS_TO_HEADER = 50
_BLANKS = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "#n/a")
_NO_NUMBER = ("na", "nan", "null", "none")
_TOTALS = (["total"], ["totals"], ["sum"], ["grand", "total"], ["subtotal"])
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x1a"))


@dataclass
class Column:
    """`cells` are by row number, as a spreadsheet counts. Blank ones are left out."""

    source: str
    title: str
    header: Header | None
    cells: dict[int, str]

    def error(self, row: int, problem: object) -> InputError:
        return InputError(f"{self.source}, row {row}, column {self.title!r}: {problem}")

    def read(self, parse: Callable[[str], T]) -> dict[int, T]:
        """`parse` raises ValueError with what to write instead."""
        known: dict[str, T] = {}
        for row, cell in self.cells.items():
            try:
                if cell not in known:
                    known[cell] = parse(cell)
            except ValueError as error:
                raise self.error(row, f"{cell!r:.80} {error}") from None
        return {row: known[cell] for row, cell in self.cells.items()}


class Sheet:
    def __init__(self, data: bytes, source: str) -> None:
        self.source = source
        self.notes: list[str] = []
        decoded = charset_normalizer.from_bytes(data, threshold=1).best()
        if decoded is None or data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{source}: is not text. Save it as CSV UTF-8.")
        text = str(decoded)
        self.delimiter, (self.header_row, titles) = self._find_header(text)
        body = [row for row in self._rows(text, self.delimiter) if row[0] > self.header_row]
        if body and (with_units := _with_units(titles, body[0][1])):
            titles, body = with_units, body[1:]
        body = [row for row in body if self._is_data(*row, titles)]
        self.rows = [number for number, _ in body]
        self.columns = [self._column(title, index, body) for index, title in enumerate(titles)]

    def _column(self, title: str, index: int, body: list[_Row]) -> Column:
        header = header_of(title)
        names = header and header.field in (NAME, NAMESPACE)
        blanks = _BLANKS if names else _BLANKS + _NO_NUMBER
        cells = {number: row[index] for number, row in body if row[index].lower() not in blanks}
        return Column(self.source, title, header, cells)

    def _rows(self, text: str, delimiter: str) -> Iterator[_Row]:
        lines = io.StringIO(text, newline="")
        number = 0
        try:
            for number, cells in enumerate(
                csv.reader(lines, delimiter=delimiter, skipinitialspace=True), start=1
            ):
                yield number, list(map(_tidy, cells))
        except csv.Error as error:
            where = f"{self.source}, row {number + 1}"
            raise InputError(f"{where}: {error}. Is a quotation mark left open?") from None

    def _find_header(self, text: str) -> tuple[str, _Row]:
        """The first of the rows that name the most columns, under any delimiter."""
        opening = text[: csv.field_size_limit() // 2]
        candidates = [
            (len({header_of(cell) for cell in row[1]} - {None}), delimiter, row)
            for delimiter in _DELIMITERS
            for row in islice(self._rows(opening, delimiter), _ROWS_TO_HEADER)
        ]
        known, delimiter, row = max(candidates, key=lambda c: c[0], default=(0, "", (0, [])))
        if not known:
            raise InputError(
                f"{self.source}, row 1: no row names the columns. Start with a header such as "
                "name,namespace,arrival,run time,pods,cpu,memory,gpu"
            )
        return delimiter, row

    def _is_data(self, number: int, cells: list[str], titles: list[str]) -> bool:
        filled = [cell for cell in cells if cell not in _BLANKS]
        if not filled or filled == [title for title in titles if title]:
            return False
        if filled[0].startswith(("# ", "```")) or (filled[0][0] == "#" and len(filled) == 1):
            return False
        # A job may be called `sum`, but then its name is in lower case and it has other values.
        if words_of(filled[0]) in _TOTALS and not (filled[0].islower() and all(cells[:2])):
            self.notes.append(f"{self.source}: passed over row {number}, which holds totals")
            return False
        where = f"{self.source}, row {number}"
        if any(cells[len(titles) :]):
            raise InputError(
                f"{where}: has more cells than the header's {len(titles)} columns. "
                f"Put quotation marks around a value that contains {self.delimiter!r}."
            )
        if any(cell.count("\n") and cell.count(self.delimiter) >= len(titles) for cell in cells):
            raise InputError(f"{where}: a cell runs on over other rows. Close its quotation mark.")
        cells += [""] * (len(titles) - len(cells))
        return True


def _with_units(titles: list[str], below: list[str]) -> list[str] | None:
    """The titles with the row below them, if that row holds nothing but their units."""
    joined = list(titles)
    for index, (title, unit) in enumerate(zip(titles, below, strict=False)):
        if unit not in _BLANKS:
            header = header_of(title)
            repeats = header and header.unit and words_of(title)[-1:] == words_of(unit)
            joined[index] = title if repeats else f"{title} {unit}"
            if not (header and header_of(joined[index])):
                return None
    return joined


def _tidy(cell: str) -> str:
    """Without odd spaces, and the marks that make a spreadsheet keep a value as text."""
    if not cell.isascii() or "\x1a" in cell:
        cell = unicodedata.normalize("NFKC", cell).translate(_INVISIBLE)
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell.strip("'")
