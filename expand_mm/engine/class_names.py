"""Whether a checkpoint's labels mean the classes of the data. Weights match classes by position alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..data.files import same_name

NAMED = 3


def saved_classes(checkpoint: Mapping[str, Any]) -> Sequence[str]:
    meta = checkpoint.get('meta')
    of_data = meta.get('dataset_meta') if isinstance(meta, Mapping) else None
    classes = of_data.get('classes') if isinstance(of_data, Mapping) else None
    return () if classes is None else list(map(str, classes))


def describe_difference(saved: Sequence[str], own: Sequence[str]) -> str:
    """The first few labels whose names differ, or nothing."""
    differing = [
        f'label {label} is {old!r} in the checkpoint, and {new!r} in the data'
        for label, (old, new) in enumerate(zip(saved, own))
        if same_name(old) != same_name(new)
    ]
    return '; '.join(differing[:NAMED]) + ('; ...' if differing[NAMED:] else '')


def has_moved_class(saved: Sequence[str], own: Sequence[str]) -> bool:
    """Whether a class has another label than it had. Names that are all new may be a translation."""
    old_names = list(map(same_name, saved))
    for label, name in enumerate(map(same_name, own)):
        if name in old_names and old_names[label : label + 1] != [name]:
            return True
    return False
