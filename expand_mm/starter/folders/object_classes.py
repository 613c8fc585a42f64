"""The classes of labelled objects: which names there are, and which spellings mean one class."""

from __future__ import annotations

import collections
import dataclasses
import difflib
from collections.abc import Mapping, Sequence

from ...data.findings import Findings
from ...data.paths import same_name
from ...data.record import Sample
from ...formats.class_files import VOID, ClassList
from ...support.errors import ExpandError

# A name counts as a slip if a name that is spelt nearly alike is this many times as common.
SLIP_RATIO = 10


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
    for sample in samples:
        for shape in sample.shapes:
            if int(shape.name) not in name_of:
                cause = f'the class {shape.name} has no name in {listed.path if listed else "--classes"}'
                findings.fault(sample.source, cause, 'List all classes, from the number 0')
    findings.raise_faults()
    _rename(samples, {str(number): name for number, name in name_of.items()})
    return list(name_of.values())


def choose_classes(
    samples: Sequence[Sample], wanted: Sequence[str] | None, declared: Sequence[str] | None, findings: Findings
) -> list[str]:
    """Give each shape its class's usual spelling, and remove the shapes of no class. `VOID` ones stay.

    Args:
        samples: Their shapes change in place.
        wanted: The classes that the user asks for.
        declared: The classes of a format that numbers them. They keep their order, and none is a slip.
        findings: Where faults go.
    """
    counts = collections.Counter(shape.name for sample in samples for shape in sample.shapes if shape.name != VOID)
    if not counts:
        raise ExpandError('the labels hold no objects with an area. Label some')
    spelling: dict[str, str] = {}  # the user's, or else the commonest
    for name in [*(wanted or declared or ()), *(name for name, _ in counts.most_common())]:
        spelling.setdefault(same_name(name), name)
    usual = {name: spelling[same_name(name)] for name in counts}
    names = wanted or declared or sorted(counts, key=same_name)
    classes = list(dict.fromkeys(spelling[same_name(name)] for name in names))

    for name in wanted or ():
        if spelling[same_name(name)] not in (*usual.values(), *(declared or ())):
            findings.fault(
                name, '--classes names a class that no label has', f'Choose from {", ".join(sorted(counts))}'
            )
    for name in counts:
        if usual[name] not in classes:
            findings.note(f'{name!r} ({counts[name]})', 'objects that --classes does not name are left out')
    _rename(samples, {VOID: VOID} | {name: usual[name] for name in counts if usual[name] in classes})
    if not wanted and not declared:
        _refuse_slips(samples, findings)
    return classes


def _rename(samples: Sequence[Sample], new: Mapping[str, str]) -> None:
    for sample in samples:
        kept = (shape for shape in sample.shapes if shape.name in new)
        sample.shapes = [dataclasses.replace(shape, name=new[shape.name]) for shape in kept]


def _refuse_slips(samples: Sequence[Sample], findings: Findings) -> None:
    counts = collections.Counter(shape.name for sample in samples for shape in sample.shapes)
    meant = {}
    for name, count in counts.items():
        common = [other for other in counts if counts[other] >= SLIP_RATIO * count]
        for other in difflib.get_close_matches(name, common, 1, 0.8):
            if not any(map(str.isdigit, name + other)):
                meant[name] = other
    for sample in samples:
        for shape in sample.shapes:
            if shape.name in meant:
                cause = f'{shape.name!r} looks like a slip for {meant[shape.name]!r}'
                findings.fault(sample.source, cause, 'Correct it, or give --classes')
