"""Refusing config keys that were meant for the plugin, and that MMEngine would ignore."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from ..algebra.options import Options
from ..errors import ExpandError
from .keys import OPTIONAL_KEYS
from .options import TYPES

OPTIONS = {field.name for field in dataclasses.fields(Options)} | {'_scope_', '_delete_'}
# One slip in 'expand' scores 0.83 or more, and 'expansion' or 'expand_ratio' 0.67.
NEAR = 0.8


def refuse_typos(config: Mapping[str, Any]) -> None:
    """A variable is no typo if the config uses its value under another key."""
    entries = list(_entries(config, ''))
    expands = any(name == 'expand' and value is not None for _, name, value in entries)
    for key, name, value in entries:
        top = key == name
        if not (top or key.startswith('model.')) or name in ('expand', *OPTIONAL_KEYS):
            continue
        near = difflib.get_close_matches(name.lower(), ['expand', *OPTIONAL_KEYS] if top else ['expand'], 1, NEAR)
        meant = near[0] if near else 'expand'
        if meant != 'expand':
            suspect = isinstance(value, (bool, Mapping))
        elif isinstance(value, Mapping) and value.keys() <= OPTIONS:
            typed = str(value.get('type')).upper().replace(' ', '') in TYPES
            named = 'expan' in name.lower() and (typed or 'type' not in value)
            # Beside a real key, only a near miss counts: a helper may have gone into that key in part.
            suspect = bool(near) or (not expands and (named or (top and typed)))
        else:
            suspect = top and bool(near)
        inside = top and not isinstance(value, bool)
        uses = (
            other for at, word, other in entries if word == meant or (inside and at.startswith(('model.', 'expand.')))
        )
        if suspect and not any(type(other) is type(value) and other == value for other in uses):
            raise ExpandError(f"the config key '{key}' would be ignored. Did you mean '{meant}'?")


def _entries(node: Any, prefix: str) -> Iterator[tuple[str, str, Any]]:
    """Each value, with its dotted key and the last part of that."""
    items = node.items() if isinstance(node, Mapping) else enumerate(node) if isinstance(node, (list, tuple)) else ()
    for name, value in items:
        yield f'{prefix}{name}', str(name), value
        yield from _entries(value, f'{prefix}{name}.')
