"""Terminal tables in which users' text stays text."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from moorage_cli.escaping import printable

_PIPE_WIDTH = 400  # Nothing is folded for grep.


class Printer:
    def __init__(self, stream: TextIO | None = None) -> None:
        stream = stream or sys.stdout
        self._console = Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH)

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def table(
        self,
        headers: Sequence[str],
        rows: Sequence[Sequence[str]],
        *,
        numbers: Iterable[int] = (),
        most: int = 40,
    ) -> None:
        """Print up to `most` rows, if there are any. Columns in `numbers` align to the right."""
        if not rows:
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        right = set(numbers)
        for index, header in enumerate(headers):
            justify = "right" if index in right else "left"
            table.add_column(Text(printable(header)), justify=justify, overflow="fold")  # type: ignore[arg-type]
        for row in rows[:most]:
            table.add_row(*(Text(printable(cell)) for cell in row))
        for line in self._console.render_lines(table, pad=False):
            trimmed = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            trimmed.rstrip()
            self._console.print(trimmed, soft_wrap=True)
        if len(rows) > most:
            self.line(f"... and {len(rows) - most:,} more; -o json has them all", "dim")
        self.line()
