"""What the values in a folder's masks mean."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ...data.findings import Findings
from ...data.mask_facts import MaskFacts, Usage, inspect_masks
from ...data.record import Sample
from ...data.validation import validate_mask_shape
from ...formats.class_files import ClassList
from ...images.masks import IGNORED, Value, code_of, codes_in, labels_of
from ...support.errors import ExpandError, advice
from . import blends
from .mask_names import BACKGROUND, are_labels, name_values

INSTANCE_CLASSES = (BACKGROUND, 'object')
# Masks that count 1, 2, 3 and so on without a gap, in this share of the images, may number objects.
COUNTING_SHARE = 0.9
# With more values than this, of which most appear in one image alone, each object has a value of its own.
MANY_VALUES = 20
AS_INSTANCES = advice('--mask-values', 'instances')


@dataclass(frozen=True)
class MaskOptions:
    """What the user has said about the masks."""

    names: Sequence[str] | None = None
    ignore: Sequence[Value] = ()
    values_are: str | None = None  # 'classes' or 'instances'


@dataclass(frozen=True)
class MaskMeaning:
    classes: list[str]
    label_of: dict[Value, int]  # `IGNORED` for a value of no class
    by_colour: bool  # whether a palette's colours count, and not its indices
    is_blended: bool = False
    rest: int = IGNORED  # the label of any other value
    is_from_list: bool = False  # whether the folder's own list has given the names

    def labels(self, sample: Sample, findings: Findings) -> np.ndarray:
        """The sample's mask as labels, at its image's size."""
        with Image.open(sample.source) as image:
            codes = codes_in(image, self.by_colour)
        if self.is_blended and blends.has_other_class(codes, list(self.label_of)):
            cause = f'a mask has smoothed edges, and colours that are no blend of {list(self.label_of)}'
            remedy = 'List each class with its colour in a labelmap.txt, or export the masks as PNG with hard edges'
            findings.fault(sample.source, cause, remedy)
        if self.is_blended:
            places = blends.nearest_values(codes, list(self.label_of))
            labels = np.array(list(self.label_of.values()), np.uint8)[places]
        else:
            labels = labels_of(codes, self.label_of, self.rest).astype(np.uint8)
        return cv2.resize(labels, sample.size, interpolation=cv2.INTER_NEAREST_EXACT)


def interpret(
    samples: Sequence[Sample], listed: ClassList | None, options: MaskOptions, findings: Findings
) -> MaskMeaning:
    paths = [sample.source for sample in samples]
    facts = inspect_masks(paths, findings)
    by_colour = _needs_colours(facts.values(), listed, options)
    if by_colour:
        facts |= inspect_masks([path for path, mask in facts.items() if mask.palette], findings, by_colour=True)
    for sample in samples:
        if sample.source in facts:
            validate_mask_shape(sample, facts[sample.source], findings)
    findings.raise_faults()

    usage = blends.total_usage(facts.values())
    values = list(usage)
    is_blended = options.values_are != 'instances' and blends.are_blended(facts.values(), usage)
    if is_blended:
        values = _unblended(usage, listed, options, facts, findings)
    elif _are_instances(facts.values(), listed, options):
        return _as_one_class(values, options, by_colour)
    elif not all(mask.is_complete for mask in facts.values()):
        raise ExpandError(f'a mask has over 256 values. If those number objects, pass {AS_INSTANCES}')
    ignored = _ignored_values(values, facts.values(), listed, options)
    of_classes = sorted((value for value in values if value not in ignored), key=code_of)
    names = name_values(of_classes, ignored, listed, options.names)
    if not 2 <= len(names.classes) < IGNORED:
        raise ExpandError(f'the masks hold {len(names.classes)} classes, and there can be 2 to 254')
    label_of = {value: names.label_of(value) for value in values}
    return MaskMeaning(names.classes, label_of, by_colour, is_blended, is_from_list=names.is_from_list)


def _needs_colours(masks: Collection[MaskFacts], listed: ClassList | None, options: MaskOptions) -> bool:
    """Indices count only if they say the same as the colours in all masks, or if the colours say nothing."""
    with_palette = [mask for mask in masks if mask.palette]
    if not with_palette or not all(mask.has_distinct_colours for mask in with_palette):
        return False
    pairs = {pair for mask in with_palette for pair in mask.palette.items()}
    indices, colours = (set(side) for side in zip(*pairs))
    if len(pairs) > min(len(indices), len(colours)):
        return True
    named = [*options.ignore, *((listed and listed.values) or ())]
    of_others = [value for mask in masks if not mask.palette for value in mask.usage]
    return any(isinstance(value, tuple) or value in colours - indices for value in (*named, *of_others))


def _unblended(
    usage: dict[Value, Usage],
    listed: ClassList | None,
    options: MaskOptions,
    facts: Mapping[Path, MaskFacts],
    findings: Findings,
) -> list[Value]:
    if not blends.has_contrast(usage):
        for path, mask in facts.items():
            if mask.is_lossy:
                findings.fault(path, 'a mask is a JPEG, whose noise has drowned its small numbers', 'Export it as PNG')
        findings.raise_faults()
    if listed and listed.values and blends.has_contrast(listed.values):
        return list(dict.fromkeys([*listed.values, *options.ignore]))
    is_lossy = any(mask.is_lossy for mask in facts.values())
    known: list[Value] = [*options.ignore, 0, 255] if is_lossy else []
    return list(dict.fromkeys(blends.snapped(value, known) for value in blends.true_values(usage, is_lossy)))


def _are_instances(masks: Collection[MaskFacts], listed: ClassList | None, options: MaskOptions) -> bool:
    if options.values_are:
        return options.values_are == 'instances'
    held = [mask.usage.keys() - {0, IGNORED, *options.ignore} for mask in masks]
    held = [values for values in held if values]
    appearances = collections.Counter(value for values in held for value in values)
    names = options.names or (listed.names if listed else ())
    if len(appearances) < 3 or len(names) > len(appearances):
        return False
    counting = [len(values) for values in held if values == set(range(1, len(values) + 1))]
    counts_objects = len(counting) >= COUNTING_SHARE * len(held) and len(set(counting)) > 1
    has_own_values = len(appearances) > MANY_VALUES and statistics.median(appearances.values()) == 1
    if not counts_objects and not has_own_values:
        return False
    if len(options.names or ()) == len(INSTANCE_CLASSES):
        return True
    raise ExpandError(
        f"the masks' {len(appearances)} values look like the numbers of single objects. Pass {AS_INSTANCES} "
        f'to make them one class, or {advice("--mask-values", "classes")} if each is a class'
    )


def _as_one_class(values: Sequence[Value], options: MaskOptions, by_colour: bool) -> MaskMeaning:
    names = list(options.names or INSTANCE_CLASSES)
    if len(names) == 1:
        names.insert(0, INSTANCE_CLASSES[0])
    if len(names) != len(INSTANCE_CLASSES):
        raise ExpandError('instances make one class. Give its name with --classes, perhaps after that of the ground')
    ignored = [*options.ignore, *([IGNORED] if _is_void(values) else [])]
    return MaskMeaning(names, {0: 0} | dict.fromkeys(ignored, IGNORED), by_colour, rest=1)


def _is_void(values: Collection[Value]) -> bool:
    """Labels count up from about zero, and leave 255 for pixels to ignore. Greys such as 0, 128 and 255 do not."""
    others = [value for value in values if value != IGNORED]
    return IGNORED in values and IGNORED - 1 not in values and are_labels(others)


def _ignored_values(
    values: Sequence[Value], masks: Collection[MaskFacts], listed: ClassList | None, options: MaskOptions
) -> list[Value]:
    others = {value for value in values if value not in options.ignore}
    is_listed = listed is not None and IGNORED in (listed.values or ())
    if is_listed or not _is_void(others):
        return list(options.ignore)
    if others == {0, 1, IGNORED} and not any({1, IGNORED} <= mask.usage.keys() for mask in masks):
        raise ExpandError(
            'some masks mark the class as 1 and others as 255. Save all alike, or pass '
            f'{advice("--ignore", IGNORED)} if 255 is no class'
        )
    return [*options.ignore, IGNORED]
