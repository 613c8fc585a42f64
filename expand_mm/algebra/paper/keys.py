"""How factors are named in a state dict. These names are part of the checkpoint format."""

from __future__ import annotations

import re
from collections.abc import Iterable

# Both names start with `weight`, so a `custom_keys` entry for the weight reaches its factors.
LINEAR = 'weight_factor'
NONLINEAR = 'weight_nonlinear'

_KEY = re.compile(rf'(.*\.)?({LINEAR}|{NONLINEAR})(\d+)')


def factor_names(count: int, nonlinear: bool = False) -> list[str]:
    return [f'{NONLINEAR if nonlinear else LINEAR}{index}' for index in range(count)]


def find_chains(keys: Iterable[str]) -> dict[str, list[str]]:
    """Map the prefix of each expanded layer, such as ``'stem.conv.'``, to its factors' keys in order."""
    found: dict[str, list[tuple[int, str]]] = {}
    for key in keys:
        if match := _KEY.fullmatch(key):
            found.setdefault(match[1] or '', []).append((int(match[3]), key))
    return {prefix: [key for _, key in sorted(numbered)] for prefix, numbered in found.items()}


def is_nonlinear(key: str) -> bool:
    return key.rpartition('.')[2].startswith(NONLINEAR)
