"""Which class each value of the masks is: by the folder's own list, by ``--classes``, or by both."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.class_names import key_for
from ...data.paths import same_name
from ...formats.class_files import WITHOUT_LIST, ClassList
from ...images.masks import IGNORED, Value, code_of
from ...support.errors import ExpandError, advice
from .blends import LEAST_CONTRAST

BACKGROUND = 'background'
NAMED = 30


@dataclass(frozen=True)
class Names:
    classes: list[str]
    name_of: dict[Value, str]
    is_from_list: bool = False

    @classmethod
    def of(cls, name_of: dict[Value, str], ignored: Collection[Value], is_from_list: bool = False) -> Names:
        kept = {value: name for value, name in name_of.items() if value not in ignored}
        return cls(list(dict.fromkeys(kept.values())), kept, is_from_list)

    def label_of(self, value: Value) -> int:
        name = self.name_of.get(value)
        return self.classes.index(name) if name in self.classes else IGNORED


def are_labels(values: Collection[Value]) -> bool:
    """Labels count up from about zero. Greys such as 0, 128 and 255 do not."""
    return len(values) > 1 and max(map(code_of, values)) < max(2 * len(values) + 8, LEAST_CONTRAST)


def name_values(
    values: Sequence[Value], ignored: Collection[Value], listed: ClassList | None, wanted: Sequence[str] | None
) -> Names:
    """``values`` are those of classes, from the lowest."""
    by_list = _by_list(values, listed) if listed else None
    if listed and by_list:
        own = Names.of(by_list, ignored, is_from_list=True)
        if not wanted:
            return own
        if chosen := _chosen(own, wanted):
            return chosen
        _refuse_other_names(own, wanted, listed)
    if wanted:
        by_flag = _by_place(values, wanted) or _by_number(values, wanted) or _beside_background(values, wanted)
        if by_flag:
            return Names.of(by_flag, ignored)
        raise ExpandError(
            f'the {len(wanted)} names of --classes do not fit the {len(values)} mask values {values[:NAMED]}. '
            'Give a name for each in this order, and values of no class with --ignore'
        )
    if listed:
        raise ExpandError(
            f'the {len(listed.names)} class names of {listed.path} do not fit the {len(values)} mask values '
            f'{values[:NAMED]}, or do not say which colour is which. Give a name for each in this order with '
            f'--classes, and values of no class with --ignore; or pass {WITHOUT_LIST}'
        )
    return Names.of({value: 'class_' + '_'.join(map(str, np.ravel(value))) for value in values}, ignored)


def _by_list(values: Sequence[Value], listed: ClassList) -> dict[Value, str] | None:
    if listed.values:
        stated = dict(zip(listed.values, listed.names))
        if stated.keys() >= set(values):
            return stated
        has_colours = any(isinstance(value, tuple) for value in stated)
        return _by_number(values, listed.names) if has_colours else None  # Masks may hold each colour's place.
    # Greys have an order, and so have black and one colour. Several colours have none.
    has_order = sum(isinstance(value, tuple) for value in values) <= (values[0] == 0 and len(values) == 2)
    by_place = _by_place(values, listed.names) if has_order else None
    return _by_number(values, listed.names) or by_place or _beside_background(values, listed.names)


def _by_number(values: Sequence[Value], names: Sequence[str]) -> dict[Value, str] | None:
    """Some classes may never appear."""
    return dict(enumerate(names)) if are_labels(values) and code_of(values[-1]) < len(names) else None


def _by_place(values: Sequence[Value], names: Sequence[str]) -> dict[Value, str] | None:
    return dict(zip(values, names)) if len(names) == len(values) else None


def _beside_background(values: Sequence[Value], names: Sequence[str]) -> dict[Value, str] | None:
    """One name for a mask of 0 and one other value can only be the object's."""
    if len(names) == 1 and values[0] == 0 and BACKGROUND not in same_name(names[0]):
        return _by_place(values, [BACKGROUND, *names])
    return None


def _chosen(own: Names, wanted: Sequence[str]) -> Names | None:
    """The list's classes that ``wanted`` names, in its order. None if it has another name. A background stays."""
    key = key_for(own.classes, wanted)
    by_key = {key(name): name for name in own.classes}
    if not all(key(name) in by_key for name in wanted):
        return None
    grounds = [name for name in own.classes[:1] if BACKGROUND in same_name(name)]
    chosen = list(dict.fromkeys(by_key[key(name)] for name in wanted))
    return Names([name for name in grounds if name not in chosen] + chosen, own.name_of, is_from_list=True)


def _refuse_other_names(own: Names, wanted: Sequence[str], listed: ClassList) -> None:
    """``--classes`` may rename numbered classes one for one. Colours have no order in which it could."""
    has_moved = any(
        name in own.classes and own.classes[place : place + 1] != [name] for place, name in enumerate(wanted)
    )
    if has_moved or any(isinstance(value, tuple) for value in own.name_of):
        raise ExpandError(
            f'--classes has other names than {listed.path} gives to the masks. Pass '
            f'{advice("--classes", *own.classes)} or some of those; or pass {WITHOUT_LIST} to name the values '
            'yourself, from the lowest'
        )
