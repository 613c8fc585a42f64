"""Reporting per-class scores and their means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean

from mmengine.logging import print_log

from ..tables import format_table


def report(scores: Mapping[str, Mapping[str, float]], columns: Sequence[str], title: str) -> dict[str, float]:
    """Log a table of ``scores[class][column]``, and return ``m<column>`` and ``<column>.<class>`` entries."""
    rows = [[name, *(f'{row[column]:.3f}' for column in columns)] for name, row in scores.items()]
    print_log(f'{title}\n{format_table([["class", *columns], *rows])}', 'current')
    means = {f'm{column}': fmean([row[column] for row in scores.values()] or [0.0]) for column in columns}
    return {**means, **{f'{column}.{name}': row[column] for column in columns for name, row in scores.items()}}
