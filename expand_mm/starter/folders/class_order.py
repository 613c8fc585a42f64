"""Keeping an earlier model's label numbers when a folder is read again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.class_names import key_for
from ...images.masks import IGNORED
from ...support.errors import ExpandError

NAMED = 5


def known_first(found: Sequence[str], known: Sequence[str]) -> list[str]:
    """The known classes in their order, spelt as the folder spells them, and then the new ones."""
    key = key_for(found, known)
    spelling = {key(name): name for name in found}
    if known and spelling.keys().isdisjoint(map(key, known)):
        raise ExpandError(
            f"none of the earlier model's classes, {list(known[:NAMED])}, is among the folder's, "
            f'{list(found[:NAMED])}. Name them with --classes, or leave --from out'
        )
    old = [spelling.get(key(name), name) for name in known]
    return old + [name for name in found if name not in old]


@dataclass(frozen=True)
class ClassOrder:
    """The same, for masks."""

    classes: list[str]
    labels: np.ndarray  # the final label for each label of the folder's own order

    @classmethod
    def of(cls, found: Sequence[str], known: Sequence[str]) -> ClassOrder:
        classes = known_first(found, known)
        if len(classes) >= IGNORED:
            raise ExpandError(f'that makes {len(classes)} classes, and masks can hold {IGNORED - 1}')
        labels = np.full(IGNORED + 1, IGNORED, np.uint8)
        labels[: len(found)] = [classes.index(name) for name in found]
        return cls(classes, labels)
