"""From the samples as they were read to their final classes, and to masks where the task wants those."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...data.cache import in_threads
from ...data.record import Sample, Shape
from ...data.regions import as_turned
from ...data.validation import drop_unusable_shapes
from ...formats.class_files import VOID, ClassList, class_list, consult
from ...formats.folder import Folder
from ...formats.known import Format
from ...images.masks import IGNORED, Value, as_value
from ...support.errors import ExpandError
from . import mask_classes, object_classes
from .class_order import ClassOrder, known_first
from .painting import Painter
from .wishes import Wishes

# Takes an image's mask of labels as soon as it is made, so that no two need be in memory.
MaskSink = Callable[[Sample, np.ndarray], None]
# Boxes are stored to this many decimals of a pixel.
DECIMALS = 2


@dataclass(frozen=True)
class Labels:
    classes: list[str]
    shown_by: dict[Path, collections.Counter[str]]  # for each image, its pixels of each class, or its boxes that count
    values: Mapping[Value, int]  # the label of each value in the folder's own masks

    def total(self, samples: Sequence[Sample]) -> collections.Counter[str]:
        total: collections.Counter[str] = collections.Counter()
        for sample in samples:
            total.update(self.shown_by[sample.image])
        return total


def label_masks(samples: Sequence[Sample], folder: Folder, wishes: Wishes, keep_mask: MaskSink) -> Labels:
    findings = folder.findings
    listed = _class_list(samples, folder, wishes, are_numbered=True)
    options = mask_classes.MaskOptions(wishes.classes, list(map(_mask_value, wishes.ignore)), wishes.mask_values)
    meaning = mask_classes.interpret(samples, listed, options, findings)
    if listed and meaning.is_from_list:
        consult(listed, folder)
    if meaning.is_blended:
        findings.remark('smoothed edges in the masks take the class that they show most of')
    order = ClassOrder.of(meaning.classes, wishes.known_classes)
    shown_by = _make_masks(samples, order, lambda sample: meaning.labels(sample, findings), keep_mask)
    findings.raise_faults()
    return Labels(order.classes, shown_by, {value: int(order.labels[own]) for value, own in meaning.label_of.items()})


def label_objects(
    samples: Sequence[Sample], folder: Folder, wishes: Wishes, kind: Format, keep_mask: MaskSink | None
) -> Labels:
    """With no ``keep_mask``, the objects stay boxes."""
    findings = folder.findings
    for sample in samples:
        sample.shapes = [_as_stored(shape, wishes.learn_crowds) for shape in sample.shapes]
    declared = _declared(samples, folder, wishes, kind)
    classes = object_classes.choose_classes(samples, declared, wishes, findings)
    drop_unusable_shapes(samples, findings)
    findings.raise_faults()
    if keep_mask is not None:
        painter = Painter.of(samples, classes, in_own_order=kind.is_layered, findings=findings)
        order = ClassOrder.of(painter.classes, wishes.known_classes)
        shown_by = _make_masks(samples, order, lambda sample: painter.labels(sample, findings), keep_mask)
        findings.raise_faults()
        return Labels(order.classes, shown_by, {})
    shown_by = {}
    for sample in samples:
        sample.shapes = [shape for shape in sample.shapes if shape.name != VOID]
        shown_by[sample.image] = collections.Counter(shape.name for shape in sample.shapes if shape.counts)
    return Labels(known_first(classes, wishes.known_classes), shown_by, {})


def _class_list(samples: Sequence[Sample], folder: Folder, wishes: Wishes, are_numbered: bool) -> ClassList | None:
    listed = class_list(folder, [sample.source for sample in samples], wishes.class_list, are_numbered)
    folder.findings.raise_faults()
    return listed


def _declared(samples: Sequence[Sample], folder: Folder, wishes: Wishes, kind: Format) -> object_classes.Declared:
    """YOLO's numbers become names here."""
    if any(folder.declared.values()) and not wishes.class_list:
        images_of = collections.Counter(sample.source for sample in samples)
        fullest_first = sorted(folder.declared, key=lambda path: -images_of[path])
        return object_classes.Declared([folder.declared[path] for path in fullest_first])
    listed = _class_list(samples, folder, wishes, kind.numbers_classes)
    if kind.numbers_classes:
        if listed:
            consult(listed, folder)
        names = object_classes.name_numbers(samples, listed, wishes.classes, folder.findings)
        return object_classes.Declared([names], are_numbered=True)
    used = {shape.name for sample in samples for shape in sample.shapes}
    if listed is None or used.isdisjoint(listed.names):
        return object_classes.Declared([])
    consult(listed, folder)
    return object_classes.Declared([listed.names])


def _as_stored(shape: Shape, learn_crowds: bool) -> Shape:
    """It is rounded before it is checked, so that mmdet later drops none that has passed."""
    shape = as_turned(shape)
    left, top, right, bottom = (round(side, DECIMALS) for side in shape.box)
    if learn_crowds:
        shape = dataclasses.replace(shape, crowd=False, difficult=False)
    return dataclasses.replace(shape, box=(left, top, right, bottom))


def _mask_value(text: str) -> Value:
    parts = [part.strip() for part in text.split(',')]
    if len(parts) not in (1, 3) or not all(map(str.isdecimal, parts)):
        raise ExpandError(f'for masks, --ignore takes values such as 11, or colours such as 0,0,64; got {text}')
    return as_value(parts)


def _make_masks(
    samples: Sequence[Sample], order: ClassOrder, labels_of: Callable[[Sample], np.ndarray], keep_mask: MaskSink
) -> dict[Path, collections.Counter[str]]:
    def make(sample: Sample) -> collections.Counter[str]:
        labels = order.labels[labels_of(sample)]
        keep_mask(sample, labels)
        pixels = np.bincount(labels.ravel(), minlength=IGNORED).tolist()
        return collections.Counter({name: count for name, count in zip(order.classes, pixels) if count})

    return dict(zip((sample.image for sample in samples), in_threads(make, samples, 'Writing masks')))
