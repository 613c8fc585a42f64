"""A config's values as plain data, which a checkpoint can hold and ``config_text`` can write back."""

from __future__ import annotations

import enum
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.config.lazy import LazyAttr, LazyObject

from ...support.builtin_types import to_builtin

# A value that has no literal is `{TAG: kind, 'of': arguments}`. These are part of the checkpoint format.
TAG = '__expand_mm__'
BUILDERS = {
    **{kind: f'builtins.{kind}' for kind in ('set', 'frozenset', 'slice', 'range', 'bytes', 'complex')},
    'array': 'numpy.array',
    'tensor': 'torch.tensor',
}


def as_dict(cfg: Config) -> dict[str, Any]:
    """As ``to_dict``, which turns each class, function or dtype of a pure-Python config into text."""

    def built(value: Any) -> Any:
        if isinstance(value, dict):
            items = {key: built(item) for key, item in dict.items(value)}
            return items | ({'type': path} if (path := _path(items.get('type'))) else {})  # Registries take these.
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(built, value))
        return value.build() if isinstance(value, (LazyAttr, LazyObject)) else value

    return {key: built(dict.__getitem__(cfg._cfg_dict, key)) for key in cfg.to_dict()}


def encode(value: Any) -> Any:
    def tagged(kind: str, *arguments: Any) -> dict[str, Any]:
        return {TAG: kind, 'of': [encode(argument) for argument in arguments]}

    if path := _path(value):
        return tagged('name', path)
    if isinstance(value, Mapping):
        return {to_builtin(key): encode(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(encode, value))
    if isinstance(value, (set, frozenset, bytes)):
        return tagged(type(value).__name__, list(value) if isinstance(value, bytes) else sorted(value, key=repr))
    if isinstance(value, (slice, range)):
        return tagged(type(value).__name__, value.start, value.stop, value.step)
    if isinstance(value, complex):
        return tagged('complex', value.real, value.imag)
    if isinstance(value, np.ndarray):
        return tagged('array', value.tolist(), str(value.dtype))
    if isinstance(value, torch.Tensor):
        return tagged('tensor', value.tolist())
    return to_builtin(value, otherwise=lambda other: tagged('unknown', repr(other)))


def _path(value: Any) -> str | None:
    """The dotted name under which another process can import this very object."""
    if isinstance(value, torch.dtype):
        return str(value)
    if isinstance(value, enum.Enum):
        return (kind := _path(type(value))) and f'{kind}.{value.name}'
    module = getattr(value, '__module__', None)
    name = getattr(value, '__qualname__', '<>')
    if not callable(value) or module in (None, '__main__') or '<' in name:
        return None
    if getattr(sys.modules['expand_mm'], name, None) is value:  # Its module may move, and its public name will not.
        module = 'expand_mm'
    return f'{module}.{name.removeprefix("_VariableFunctionsClass.")}'  # torch's own functions
