"""Plain-text tables."""

from __future__ import annotations

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table whose columns also line up in a terminal. The first row is the header."""
    cells = [[' '.join(cell.replace('|', r'\|').split()) for cell in row] for row in rows]
    widths = [max(len(cell) for cell in column) for column in zip(*cells)]
    cells.insert(1, ['-' * width for width in widths])
    return '\n'.join('| ' + ' | '.join(map(str.ljust, row, widths)) + ' |' for row in cells)


def as_text(cell: str, guard: str = "'") -> str:
    """A spreadsheet would run a cell that starts like a formula, so ``guard`` goes before it."""
    return guard + cell if cell.lstrip().startswith(tuple('=+-@')) else cell
