"""The classes of labelled objects: which names there are, and which spellings mean one class."""

from __future__ import annotations

import collections
import dataclasses
import difflib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ...data.class_names import key_for
from ...data.findings import Findings
from ...data.paths import same_name
from ...data.record import Sample
from ...data.validation import place_of
from ...formats.class_files import VOID, WITHOUT_LIST, ClassList
from ...support.errors import ExpandError, advice, suggest
from .wishes import Wishes

# A name counts as a slip if a name that is spelt nearly alike is this many times as common.
SLIP_RATIO = 10
# In a name as short as this, the case may well be the meaning, as with chess pieces, letters and elements.
SHORT_NAME = 2
NAMED = 10


@dataclass(frozen=True)
class Declared:
    """The lists of classes that the folder's files give. Their names are exact, and the first one's order holds."""

    lists: Sequence[Sequence[str]]
    are_numbered: bool = False  # whether the labels give numbers, so that a class with no object keeps its place

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.lists)))


def name_numbers(
    samples: Sequence[Sample], listed: ClassList | None, given: Sequence[str] | None, findings: Findings
) -> list[str]:
    """Turn YOLO's numbers into names, and return all names in the order of their numbers."""
    used = {int(shape.name) for sample in samples for shape in sample.shapes}
    if listed:
        name_of = dict(zip(listed.values or range(len(listed.names)), listed.names))
    elif given:
        name_of = dict(enumerate(given))
    else:
        name_of = {number: f'class_{number}' for number in sorted(used)}
    unnamed = ', '.join(map(str, sorted(used - name_of.keys())[:NAMED]))
    cause = f'the class {unnamed} has no name in {listed.path if listed else "--classes"}'
    remedy = 'List all classes, from the number 0' + (f', or pass {WITHOUT_LIST}' if listed else '')
    for sample in samples:
        if any(int(shape.name) not in name_of for shape in sample.shapes):
            findings.fault(sample.source, cause, remedy)
    findings.raise_faults()
    _rename(samples, {str(number): name for number, name in name_of.items()})
    return list(name_of.values())


def choose_classes(samples: Sequence[Sample], declared: Declared, wishes: Wishes, findings: Findings) -> list[str]:
    """Give each shape its class's usual spelling, and remove the shapes of no class. `VOID` ones stay."""
    counts = collections.Counter(shape.name for sample in samples for shape in sample.shapes if shape.name != VOID)
    if not counts:
        raise ExpandError('the labels hold no objects with an area. Label some')
    wanted = wishes.classes or ()
    key = key_for(wanted, *declared.lists)
    spelling: dict[str, str] = {}  # the user's, or else a list's, or else the commonest
    for name in [*wanted, *declared.names, *(name for name, _ in counts.most_common())]:
        spelling.setdefault(key(name), name)
    usual = {name: spelling[key(name)] for name in counts}
    if not wanted:
        _report_joined(samples, usual, findings)

    present = {*usual.values(), *(spelling[key(name)] for name in declared.names if declared.are_numbered)}
    in_order = [spelling[key(name)] for name in (*declared.names, *sorted(counts, key=same_name))]
    offered = list(dict.fromkeys(name for name in in_order if name in present))
    kept = _named('--classes', wanted, offered, key) or offered
    ignored = _named('--ignore', wishes.ignore, offered, key)
    classes = [name for name in kept if name not in ignored]
    if not classes:
        raise ExpandError('--ignore leaves no class')

    for name in dict.fromkeys(in_order):
        if name not in present and name != VOID:
            findings.note(repr(name), 'declared classes that no label has are left out')
    for name in counts:
        if usual[name] not in classes:
            findings.note(f'{name!r} ({counts[name]})', 'objects of the classes that you leave out are not used')
    new_names = {name: usual[name] for name in counts if usual[name] in classes}
    _rename(samples, {VOID: VOID} | {name: VOID for name in counts if usual[name] in ignored} | new_names)
    if not wanted:
        _refuse_slips(samples, classes, declared, findings)
    return classes


def _named(flag: str, names: Sequence[str], offered: Sequence[str], key: Callable[[str], str]) -> list[str]:
    by_key = {key(name): name for name in offered}
    for name in names:
        if key(name) not in by_key:
            raise ExpandError(f'{flag} names a class that no label has: {name!r}. {suggest(name, offered)}')
    return list(dict.fromkeys(by_key[key(name)] for name in names))


def _report_joined(samples: Sequence[Sample], usual: Mapping[str, str], findings: Findings) -> None:
    """``Dog`` is ``dog`` as another person types it. ``K`` need not be ``k``, nor two spellings in one image be one."""
    joined = {name: meant for name, meant in usual.items() if name != meant}
    in_one_image = set()
    for sample in samples if joined else ():
        names = {shape.name for shape in sample.shapes}
        in_one_image |= {name for name in names & joined.keys() if joined[name] in names}
    for name, meant in joined.items():
        if meant in usual and (name in in_one_image or len(name) <= SHORT_NAME):
            apart = advice('--classes', *sorted(usual, key=lambda name: (same_name(name), name)))
            as_one = advice('--classes', *sorted(set(usual.values()), key=same_name))
            raise ExpandError(
                f'{name!r} and {meant!r} differ only in case or spacing. Pass {apart} to keep such names apart, '
                f'or {as_one} to join them'
            )
        findings.note(f'{name!r} as {meant!r}', 'other spellings are joined, unless --classes names both')


def _rename(samples: Sequence[Sample], new: Mapping[str, str]) -> None:
    for sample in samples:
        kept = (shape for shape in sample.shapes if shape.name in new)
        sample.shapes = [dataclasses.replace(shape, name=new[shape.name]) for shape in kept]


def _refuse_slips(samples: Sequence[Sample], classes: Sequence[str], declared: Declared, findings: Findings) -> None:
    counts = collections.Counter(shape.name for sample in samples for shape in sample.shapes if shape.name != VOID)
    meant = {}
    for name in counts.keys() - set(declared.names):
        common = [other for other in counts if counts[other] >= SLIP_RATIO * counts[name]]
        for other in difflib.get_close_matches(name, common, 1, 0.8):
            if not any(map(str.isdigit, name + other)):
                meant[name] = other
    remedy = f'Correct it, or pass {advice("--classes", *classes)} to keep it'
    for sample in samples:
        for shape in sample.shapes:
            if shape.name in meant:
                findings.fault(place_of(sample), f'{shape.name!r} looks like a slip for {meant[shape.name]!r}', remedy)
