"""Checking all the data that a config names."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS

from ..images.masks import IGNORED
from ..support.configs import type_name, values_under, without_builders
from ..support.errors import ExpandError
from . import coco, masks, voc
from .datasets import reader_of
from .depth import require_deep, require_fit_for_8_bits
from .findings import Findings
from .heads import check_heads
from .image_facts import ImageFacts
from .leaks import note_leaks
from .loading import Step, loads_8_bits, window_of
from .manifest import check_unchanged
from .record import Sample
from .validation import drop_unusable_shapes, place_of, summarise, validate_images


@dataclass
class _Split:
    """What has been read of one split, over all of its data sets."""

    name: str
    samples: list[Sample] = field(default_factory=list)
    facts: dict[Path, ImageFacts] = field(default_factory=dict)
    shown: collections.Counter[str] = field(default_factory=collections.Counter)  # boxes or masks of each class
    classes: Sequence[str] = ()


def wrapped(dataset: Any) -> Sequence[Any]:
    """The configs of the data sets that this one wraps directly."""
    return dataset.get('datasets', [dataset['dataset']] if 'dataset' in dataset else [])


def leaves(dataset: Any) -> Iterator[Any]:
    """The configs of the data sets that read files, inside any wrappers."""
    for each in wrapped(dataset):
        yield from leaves(each)
    if not wrapped(dataset):
        yield dataset


def pipeline_of(cfg: Config, split: str = 'test') -> list[Step]:
    return list(next(leaves(cfg[f'{split}_dataloader']['dataset']))['pipeline'])


def check_data(cfg: Config, splits: Sequence[str]) -> list[str]:
    """A line for each split and each harmless finding. Anything that would make a result wrong raises."""
    findings = Findings()
    check_unchanged(cfg, findings)
    findings.raise_faults()
    lines = []
    images = {}
    for name in splits:
        if not cfg.get(f'{name}_dataloader'):
            continue
        split = _Split(name)
        for settings in leaves(cfg[f'{name}_dataloader']['dataset']):
            if not _read_into(split, settings, cfg, findings):
                lines.append(f'{name}: this {type_name(settings)} reads in a way of its own, and is not checked')
        images[name] = split.facts
        if split.samples:
            has_masks = split.samples[0].is_mask
            lines.append(summarise(name, split.samples, split.shown, split.classes, has_masks, findings))
            check_heads(without_builders(cfg.model), len(split.classes), findings)
    findings.raise_faults()
    note_leaks(images, findings)
    return [*lines, *findings.remarks()]


def _read_into(split: _Split, settings: Mapping[str, Any], cfg: Config, findings: Findings) -> bool:
    """Read and validate one data set. False if it reads its files in a way that we do not know."""
    dataset = DATASETS.build({**settings, 'lazy_init': True}) if _is_stock(settings) else None
    reader = reader_of(dataset)
    pipeline = settings.get('pipeline') or ()
    if dataset is None or reader is None:
        return False
    if not dataset.metainfo.get('classes'):
        raise ExpandError(f'the {split.name} data set names no classes. Add metainfo=dict(classes=(...))')
    if reader == 'BaseSegDataset' and not masks.is_checkable(dataset, pipeline):
        return False
    split.classes = dataset.metainfo['classes']
    samples = _samples_of(dataset, reader, cfg, findings)
    if not samples and not findings.faults:
        findings.fault(dataset.ann_file or dataset.data_prefix, f'{split.name} has no images', 'Correct the paths')
    samples = _subset(samples, settings.get('indices'))
    facts = validate_images(samples, findings)
    if window_of(pipeline):
        require_deep(facts, findings)
    elif loads_8_bits(pipeline):
        require_fit_for_8_bits(facts, findings)
    if reader == 'BaseSegDataset':
        is_scored = split.name != 'train'
        reader_of_labels = cfg.get(f'{split.name}_evaluator') if is_scored else without_builders(cfg.model)
        ignored = next(values_under(reader_of_labels, 'ignore_index'), IGNORED)
        split.shown.update(masks.check(samples, dataset, pipeline, ignored, is_scored, findings))
    else:
        drop_unusable_shapes(samples, findings)
        split.shown.update(shape.name for sample in samples for shape in sample.shapes if shape.counts)
        for sample in samples:
            if any(shape.turn and not shape.region for shape in sample.shapes):
                findings.note(
                    place_of(sample), 'mmdet reads boxes that were turned in CVAT as unturned; init turns them'
                )
    split.samples += samples
    split.facts.update(facts)
    return True


def _samples_of(dataset: Any, reader: str, cfg: Config, findings: Findings) -> list[Sample]:
    if reader == 'BaseSegDataset':
        return masks.samples_of(dataset, findings)
    ignored = cfg.get('ignore_classes') or ()
    read = voc.samples_of if reader == 'XMLDataset' else coco.samples_of
    return read(dataset, findings, [ignored] if isinstance(ignored, str) else ignored)


def _is_stock(settings: Any) -> bool:
    with DATASETS.switch_scope_and_registry(settings.get('_scope_')) as registry:
        kind = registry.get(settings['type']) if isinstance(settings['type'], str) else settings['type']
    return any(base.__name__ in ('BaseDetDataset', 'BaseSegDataset') for base in getattr(kind, '__mro__', ()))


def _subset(samples: list[Sample], indices: int | Sequence[int] | None) -> list[Sample]:
    if indices is None:
        return samples
    if isinstance(indices, int):
        return samples[:indices] if indices >= 0 else samples[indices:]
    return [samples[index] for index in indices if -len(samples) <= index < len(samples)]
