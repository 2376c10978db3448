"""Plain tables."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(h, overflow="fold") for h in headers), box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(
            *(Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in cell)) for cell in row)
        )
    Console().print(table)
