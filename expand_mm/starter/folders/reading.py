"""All that ``init`` understands of a folder, in one pass: read, validate, name the classes, and split."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...data.cache import in_threads
from ...data.depth import spoilt_at_8_bits, window_over
from ...data.image_facts import ImageFacts
from ...data.record import Sample
from ...data.validation import drop_unusable_shapes, summarise, validate_images
from ...formats.class_files import VOID, class_list
from ...formats.folder import Folder
from ...formats.known import FORMATS, find_labels
from ...images.masks import IGNORED, Value
from ...images.pixels import Window
from . import mask_classes, object_classes
from .class_order import ClassOrder, known_first
from .collecting import collect
from .earlier import EarlierSplit
from .own_split import own_sides
from .painting import Painter
from .splitting import SPLITS, Candidate, divide


@dataclass(frozen=True)
class Wishes:
    """What the user has said. The rest is found out."""

    format: str | None = None
    task: str | None = None
    classes: Sequence[str] | None = None
    ignore: Sequence[Value] = ()
    mask_values: str | None = None
    split_folders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    draw_split: bool = False
    seed: int = 0
    known_classes: Sequence[str] = ()  # an earlier model's, which keep their labels


@dataclass(frozen=True)
class Labels:
    classes: list[str]
    shown_by: dict[Path, collections.Counter[str]]  # for each image, its boxes or pixels of each class
    values: Mapping[Value, int]  # the label of each value in the folder's own masks


@dataclass(frozen=True)
class Understood:
    format: str
    task: str
    labels: Labels
    splits: dict[str, list[Sample]]
    drawn: list[str]
    summaries: list[str]
    facts: dict[Path, ImageFacts]
    window: Window | None  # for deep images
    label_files: set[Path]


# Takes an image's mask of labels as soon as it is made, so that no two need be in memory.
MaskSink = Callable[[Sample, np.ndarray], None]


def understand(folder: Folder, wishes: Wishes, earlier: EarlierSplit, keep_mask: MaskSink) -> Understood:
    findings = folder.findings
    kind, files = find_labels(folder, wishes.format, wishes.task)
    task = wishes.task or FORMATS[kind].tasks[0]
    every_sample = collect(folder, kind, files)
    samples = list({sample.image: sample for sample in every_sample}.values())
    facts = validate_images(samples, findings)
    _refuse_mixed_depths(facts, folder)
    findings.raise_faults()

    if FORMATS[kind].holds_masks:
        labels = _read_masks(samples, folder, wishes, keep_mask)
    else:
        labels = _read_objects(samples, folder, wishes, kind, keep_mask if task == 'masks' else None)

    own = {sample.image: {'train'} for sample in samples}
    if not wishes.draw_split:
        own = own_sides(every_sample, folder, labels.classes, wishes.split_folders)
    findings.raise_faults()
    earlier_sides = earlier.sides(facts, folder)
    candidates = [
        Candidate(
            folder.name(image), facts[image], labels.shown_by[image], own.get(image, ()), earlier_sides.get(image)
        )
        for image in (sample.image for sample in samples)
    ]
    split = divide(candidates, wishes.seed, findings)
    splits = {name: [sample for sample, side in zip(samples, split.sides) if side == name] for name in SPLITS}
    splits = {name: part for name, part in splits.items() if part}

    summaries = []
    for name, part in splits.items():
        shown = total_shown(part, labels)
        summaries.append(summarise(name, part, shown, labels.classes, task == 'masks', findings))
    findings.raise_faults()
    window = None
    if all(image.is_deep for image in facts.values()):
        window = window_over([facts[sample.image] for sample in splits['train']])
    return Understood(kind, task, labels, splits, split.drawn, summaries, facts, window, {*files, *folder.consulted})


def total_shown(samples: Sequence[Sample], labels: Labels) -> collections.Counter[str]:
    total: collections.Counter[str] = collections.Counter()
    for sample in samples:
        total.update(labels.shown_by[sample.image])
    return total


def _refuse_mixed_depths(facts: Mapping[Path, ImageFacts], folder: Folder) -> None:
    """One window must serve all images. 16 bits over their whole range can stand beside 8."""
    depths = collections.Counter(image.depth for image in facts.values())
    if len(depths) > 1 and spoilt_at_8_bits(facts):
        usual = depths.most_common(1)[0][0]
        for path, image in facts.items():
            if image.depth != usual:
                folder.findings.fault(path, f'an image is {image.depth}, and most are {usual}', 'Save all alike')


def _read_masks(samples: Sequence[Sample], folder: Folder, wishes: Wishes, keep_mask: MaskSink) -> Labels:
    listed = None if wishes.classes else class_list(folder, [sample.source for sample in samples])
    options = mask_classes.MaskOptions(wishes.classes, wishes.ignore, wishes.mask_values)
    meaning = mask_classes.interpret(samples, listed, options, folder.findings)
    if meaning.is_blended:
        folder.findings.remark('smoothed edges in the masks take the class that they show most of')
    order = ClassOrder.of(meaning.classes, wishes.known_classes)
    shown_by = _make_masks(samples, order, meaning.labels, keep_mask)
    return Labels(order.classes, shown_by, {value: int(order.labels[own]) for value, own in meaning.label_of.items()})


def _read_objects(
    samples: Sequence[Sample], folder: Folder, wishes: Wishes, kind: str, keep_mask: MaskSink | None
) -> Labels:
    findings = folder.findings
    declared = None
    if FORMATS[kind].numbers_classes:
        listed = class_list(folder, [sample.source for sample in samples])
        findings.raise_faults()
        declared = object_classes.name_numbers(samples, listed, wishes.classes, findings)
    classes = object_classes.choose_classes(samples, wishes.classes, declared, findings)
    drop_unusable_shapes(samples, findings)
    findings.raise_faults()
    if keep_mask is not None:
        painter = Painter.of(samples, classes, in_own_order=FORMATS[kind].is_layered, findings=findings)
        order = ClassOrder.of(painter.classes, wishes.known_classes)
        return Labels(order.classes, _make_masks(samples, order, painter.labels, keep_mask), {})
    for sample in samples:
        sample.shapes = [shape for shape in sample.shapes if shape.name != VOID]
    shown_by = {sample.image: collections.Counter(shape.name for shape in sample.shapes) for sample in samples}
    return Labels(known_first(classes, wishes.known_classes), shown_by, {})


def _make_masks(
    samples: Sequence[Sample], order: ClassOrder, labels_of: Callable[[Sample], np.ndarray], keep_mask: MaskSink
) -> dict[Path, collections.Counter[str]]:
    def make(sample: Sample) -> collections.Counter[str]:
        labels = order.labels[labels_of(sample)]
        keep_mask(sample, labels)
        pixels = np.bincount(labels.ravel(), minlength=IGNORED).tolist()
        return collections.Counter({name: count for name, count in zip(order.classes, pixels) if count})

    return dict(zip((sample.image for sample in samples), in_threads(make, samples, 'Writing masks')))
