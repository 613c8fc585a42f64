"""Refusing config keys that were meant for the plugin, and that MMEngine would ignore."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from ..algebra.options import TYPES, Options
from ..errors import ExpandError
from .config_keys import OPTIONAL_KEYS

OPTIONS = {field.name for field in dataclasses.fields(Options)} | {'_scope_', '_delete_'}
# One slip in 'expand' scores 0.83 or more, and 'expansion' or 'expand_ratio' 0.67.
NEAR = 0.8


def refuse_typos(config: Mapping[str, Any]) -> None:
    """A variable is no typo if the config uses its value under another key."""
    entries = list(_entries(config, ''))
    settings = [value for _, name, value in entries if name == 'expand']
    for key, name, value in entries:
        top = key == name
        if not (top or key.startswith('model.')) or name in ('expand', *OPTIONAL_KEYS):
            continue
        near = difflib.get_close_matches(name.lower(), ['expand', *OPTIONAL_KEYS] if top else ['expand'], 1, NEAR)
        if near and near != ['expand']:
            wrong = near[0] not in config or config[near[0]] != value
        elif isinstance(value, Mapping):
            typed = str(value.get('type')).upper().replace(' ', '') in TYPES
            like_ours = value.keys() <= OPTIONS and (typed or ('expan' in name.lower() and 'type' not in value))
            # Beside a real key, only a near miss counts: a helper may have gone into that key in part.
            wrong = (bool(near) and (top or like_ours)) or (
                like_ours and not any(settings) and (top or 'expan' in name)
            )
            wrong &= not any(
                other == value and (word == 'expand' or (top and '.' in at)) for at, word, other in entries
            )
        else:
            wrong = (
                top and bool(near) and not any(other == value for at, _, other in entries if at.startswith('model.'))
            )
        if wrong:
            raise ExpandError(f"the config key '{key}' would be ignored. Did you mean '{(near or ['expand'])[0]}'?")


def _entries(node: Any, prefix: str) -> Iterator[tuple[str, str, Any]]:
    """Each value, with its dotted key and the last part of that."""
    items = node.items() if isinstance(node, Mapping) else enumerate(node) if isinstance(node, (list, tuple)) else ()
    for name, value in items:
        yield f'{prefix}{name}', str(name), value
        yield from _entries(value, f'{prefix}{name}.')
