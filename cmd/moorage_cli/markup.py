"""HTML in which users' text stays text."""

import html
from collections.abc import Iterable, Sequence

from moorage_cli.escaping import printable

_COLOURS = 7
_MOST_ROWS = 200


def text(value: str) -> str:
    return html.escape(printable(value))


def colour(index: int) -> str:
    """A class of the style sheet."""
    return f"r{index % _COLOURS}"


def legend(keys: Iterable[tuple[str, str]]) -> str:
    """Of names, each with its class."""
    spans = (f'<span><i class="{style}"></i>{text(name)}</span>' for name, style in keys)
    return f'<p class="legend">{"".join(spans)}</p>'


def table(headers: Sequence[str], rows: Sequence[Sequence[str]], style: str = "list") -> str:
    def cells(tag: str, row: Sequence[str]) -> str:
        return (
            f"<tr>{''.join(f'<{tag}>{text(cell)}</{tag}>' for cell in row)}</tr>\n" if row else ""
        )

    body = cells("th", headers) + "".join(cells("td", row) for row in rows[:_MOST_ROWS])
    left = len(rows) - _MOST_ROWS
    more = f'<p class="aside">And {left:,} more; -o json has them all.</p>' if left > 0 else ""
    return f'<div class="scroll"><table class="{style}">{body}</table></div>{more}'
