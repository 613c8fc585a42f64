"""Reporting per-class scores and their means, whatever the classes are called."""

from __future__ import annotations

import collections
import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from mmengine.logging import print_log

from ...support.tables import format_table

# Where a per-class key starts, after any prefixes. All that follows is the class's name.
CLASS_KEY = r'(?:^|/)(?=(?:AP|IoU|Recall|Precision)\.)'


def distinct_names(classes: Sequence[Any]) -> list[str]:
    """Each class's name as text. Classes that share one also get their label, as in ``other#3``."""
    names = [str(name) for name in classes]
    while repeated := {name for name, count in collections.Counter(names).items() if count > 1}:
        names = [f'{name}#{label}' if name in repeated else name for label, name in enumerate(names)]
    return names


def report(scores: Mapping[str, Mapping[str, float]], columns: Sequence[str], title: str) -> dict[str, float]:
    """Log a table of ``scores[class][column]``, and return ``m<column>`` and ``<column>.<class>`` entries."""
    rows = [[name, *(f'{row[column]:.3f}' for column in columns)] for name, row in scores.items()]
    print_log(f'{title}\n{format_table([["class", *columns], *rows])}', 'current')
    means = {f'm{column}': fmean([row[column] for row in scores.values()] or [0.0]) for column in columns}
    return {**means, **{f'{column}.{name}': row[column] for column in columns for name, row in scores.items()}}


def never_average(log_processor: Any) -> None:
    """MMEngine logs the running mean of any key with "loss" or "time" in it, such as ``IoU.blossom``."""
    if usual := getattr(log_processor, 'mean_pattern', None):
        log_processor.mean_pattern = re.compile(f'^(?!.*{CLASS_KEY}).*?(?:{re.compile(usual).pattern})')


def without_prefix(key: str) -> str:
    """A metric's own name. A slash inside a class's name is no prefix."""
    *prefix, name = re.split(CLASS_KEY, key, maxsplit=1)
    return name if prefix else key.rpartition('/')[2]
