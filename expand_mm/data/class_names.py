"""Whether a model's labels mean the classes of the data. Weights match classes by position alone."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence

from ..support.errors import ExpandError
from .paths import same_name

NAMED = 3


def describe_difference(of_model: Sequence[str], of_data: Sequence[str]) -> str:
    """The first few labels whose names differ, or nothing."""
    model_keys, data_keys = _comparable(of_model, of_data)
    differing = [
        f'label {label} is {of_model[label]!r} in the model, and {of_data[label]!r} in the data'
        for label, (old, new) in enumerate(zip(model_keys, data_keys))
        if old != new
    ]
    return '; '.join(differing[:NAMED]) + ('; ...' if differing[NAMED:] else '')


def has_moved_class(of_model: Sequence[str], of_data: Sequence[str]) -> bool:
    """Whether a class has another label than it had. Names that are all new may be a translation."""
    model_keys, data_keys = _comparable(of_model, of_data)
    return any(name in model_keys and model_keys[label : label + 1] != [name] for label, name in enumerate(data_keys))


def require_same_classes(of_model: Sequence[str], of_data: Sequence[str]) -> None:
    if len(of_model) != len(of_data) or describe_difference(of_model, of_data):
        raise ExpandError(f"the model's classes, {list(of_model)}, are not the config's, {list(of_data)}")


def key_for(*lists: Iterable[str]) -> Callable[[str], str]:
    """What names are compared by. Case and spacing do not count, unless they alone part two classes of a list."""
    exact: set[str] = set()
    for names in lists:
        spellings = collections.Counter(map(same_name, set(names)))
        exact.update(folded for folded, count in spellings.items() if count > 1)
    return lambda name: name if same_name(name) in exact else same_name(name)


def _comparable(*lists: Sequence[str]) -> list[list[str]]:
    key = key_for(*lists)
    return [list(map(key, names)) for names in lists]
