"""Writing an encoded config as Python text, in which no value or key can become code."""

from __future__ import annotations

import keyword
import math
from collections.abc import Mapping
from typing import Any

from ...support.errors import ExpandError
from .values import BUILDERS, TAG

WIDTH = 100


class Code(str):
    """An expression of our own, such as a variable's name, which is written as it stands. Never a user's text."""


def config_text(config: Mapping[str, Any]) -> str:
    """The text of a config file. Top-level keys that cannot be variables are left out."""
    names = [name for name in config if _is_name(name) and name not in ('_base_', '__import__', 'dict', 'float')]
    return ''.join(f'{name} = {literal(config[name], 0)}\n' for name in names)


def _is_name(key: Any) -> bool:
    return isinstance(key, str) and key.isascii() and key.isidentifier() and not keyword.iskeyword(key)


def literal(value: Any, indent: int = 0) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, Mapping) and TAG in value:
        kind = str(value[TAG])
        arguments = literal(list(value.get('of') or ()), indent)[1:-1]
        if kind == 'name':
            return f"__import__('pkgutil').resolve_name({arguments})"
        if kind not in BUILDERS:
            raise ExpandError(f'the value {arguments} cannot be written into a file')
        module, _, name = BUILDERS[kind].partition('.')
        return f"__import__('{module}').{name}({arguments})"
    if isinstance(value, Mapping):
        if all(map(_is_name, value)):
            return _bracket('dict(', [f'{key}={literal(item, indent + 4)}' for key, item in value.items()], ')', indent)
        items = [f'{literal(key, 0)}: {literal(item, indent + 4)}' for key, item in value.items()]
        return _bracket('dict({', items, '})', indent)
    if isinstance(value, (list, tuple)):
        items = [literal(item, indent + 4) for item in value]
        if isinstance(value, list):
            return _bracket('[', items, ']', indent)
        return f'({items[0]},)' if len(items) == 1 else _bracket('(', items, ')', indent)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, (int, float)):
        return repr(value)
    # MMEngine fills in `{{...}}` anywhere in a file, strings included.
    return repr(str(value)).replace('{{', r'\x7b\x7b')


def _bracket(opening: str, items: list[str], closing: str, indent: int) -> str:
    line = ', '.join(items)
    if '\n' not in line and indent + len(line) < WIDTH:
        return opening + line + closing
    lines = ''.join(f'{" " * (indent + 4)}{item},\n' for item in items)
    return f'{opening}\n{lines}{" " * indent}{closing}'
