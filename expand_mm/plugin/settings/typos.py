"""Refusing config keys that were meant for the plugin, and that MMEngine would ignore."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...algebra.options import Options
from ...support.errors import ExpandError
from .keys import OPTIONAL_KEYS
from .options import TYPES

OPTIONS = {field.name for field in dataclasses.fields(Options)} | {'_scope_', '_delete_'}
# One slip in 'expand' scores 0.83 or more, and 'expansion' or 'expand_ratio' 0.67.
NEAR = 0.8


class _Entry(NamedTuple):
    key: str  # dotted
    name: str  # the key's last part
    value: object

    @property
    def is_top(self) -> bool:
        return self.key == self.name


def refuse_typos(config: Mapping[str, Any]) -> None:
    entries = list(_entries(config, ''))
    has_real_key = any(entry.name == 'expand' and entry.value is not None for entry in entries)
    for entry in entries:
        meant = _meant_by(entry, has_real_key)
        if meant and not _is_used(entry, meant, entries):
            raise ExpandError(f"the config key '{entry.key}' would be ignored. Did you mean '{meant}'?")


def _meant_by(entry: _Entry, has_real_key: bool) -> str | None:
    """The key of ours that the entry's name and value suggest."""
    if not (entry.is_top or entry.key.startswith('model.')) or entry.name in ('expand', *OPTIONAL_KEYS):
        return None
    keys = ['expand', *OPTIONAL_KEYS] if entry.is_top else ['expand']
    near = difflib.get_close_matches(entry.name.lower(), keys, 1, NEAR)
    if near and near[0] != 'expand':
        return near[0] if isinstance(entry.value, (bool, Mapping)) else None
    return 'expand' if _looks_like_expand(entry, bool(near), has_real_key) else None


def _looks_like_expand(entry: _Entry, is_near: bool, has_real_key: bool) -> bool:
    if not isinstance(entry.value, Mapping):  # A number or a flag, as in `expand_r = 4`, is the config's own.
        return entry.is_top and is_near and _is_type(entry.value)
    if not entry.value.keys() <= OPTIONS:
        return entry.is_top and is_near and _is_type(entry.value.get('type'))
    if is_near or has_real_key:  # Beside a real key, only a near miss counts: a helper may have gone into it in part.
        return is_near
    if _is_type(entry.value.get('type')):
        return entry.is_top or 'expan' in entry.name.lower()
    return 'type' not in entry.value and 'expan' in entry.name.lower()


def _is_type(value: object) -> bool:
    return isinstance(value, str) and value.upper().replace(' ', '') in TYPES


def _is_used(variable: _Entry, meant: str, entries: list[_Entry]) -> bool:
    """A variable is no typo if the config uses its value under another key."""
    may_be_inside = variable.is_top and not isinstance(variable.value, bool)
    for other in entries:
        is_use = other.name == meant or (may_be_inside and other.key.startswith(('model.', 'expand.')))
        if is_use and type(other.value) is type(variable.value) and other.value == variable.value:
            return True
    return False


def _entries(node: object, prefix: str) -> Iterator[_Entry]:
    if isinstance(node, (list, tuple)):
        node = dict(enumerate(node))
    if isinstance(node, Mapping):
        for name, value in node.items():
            yield _Entry(f'{prefix}{name}', str(name), value)
            yield from _entries(value, f'{prefix}{name}.')
