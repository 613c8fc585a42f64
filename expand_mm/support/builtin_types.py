"""Reducing values to the types that ``torch.load(weights_only=True)`` accepts."""

from __future__ import annotations

import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor


def to_builtin(value: Any, otherwise: Callable[[Any], Any] = str) -> Any:
    """Copy ``value`` with config dicts, numpy values and paths as built-in types.

    ``otherwise`` converts whatever has no built-in equal.
    """
    if isinstance(value, (np.ndarray, np.generic)):
        return to_builtin(value.tolist(), otherwise)
    if value is None or isinstance(value, (bool, Tensor)):
        return value
    for kind in (int, float, str):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, Mapping):
        items = {to_builtin(key, otherwise): to_builtin(item, otherwise) for key, item in value.items()}
        return type(value)(items) if type(value) in (OrderedDict, Counter) else items  # type: ignore[call-arg]
    if isinstance(value, (list, tuple, range)):
        return (tuple if isinstance(value, tuple) else list)(to_builtin(item, otherwise) for item in value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return otherwise(value)
