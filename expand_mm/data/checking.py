"""Checking all the data that a config names."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS, TRANSFORMS

from ..errors import ExpandError
from ..settings.keys import plain_config, type_name
from . import coco, masks, voc
from .datasets import reader_of
from .findings import Findings


def wrapped(dataset: Any) -> Sequence[Any]:
    """The configs of the data sets that this one wraps directly."""
    return dataset.get('datasets', [dataset['dataset']] if 'dataset' in dataset else [])


def leaves(dataset: Any) -> Iterator[Any]:
    """The configs of the data sets that read files, inside any wrappers."""
    for each in wrapped(dataset):
        yield from leaves(each)
    if not wrapped(dataset):
        yield dataset


def check_data(cfg: Config, splits: Sequence[str]) -> list[str]:
    """A line for each split and each harmless finding. Anything that would make a result wrong raises."""
    ignored = cfg.get('ignore_classes') or ()
    findings = Findings(True, [ignored] if isinstance(ignored, str) else ignored)
    lines, images = [], {}
    for split in (split for split in splits if cfg.get(f'{split}_dataloader')):
        samples: list[dict[str, Any]] = []
        classes = ()
        for settings in leaves(cfg[f'{split}_dataloader']['dataset']):
            dataset: Any = DATASETS.build({**settings, 'lazy_init': True}) if _is_stock(settings) else None
            if (found := _read(dataset, settings, cfg, split, findings)) is None:
                lines.append(f'{split}: this {type_name(settings)} reads in a way of its own, and is not checked')
                continue
            classes = dataset.metainfo['classes']
            if not found and not findings.faults:
                findings.fault(dataset.ann_file or dataset.data_prefix, f'{split} has no images', 'Correct the paths')
            samples += found if settings.get('indices') is None else _subset(found, settings['indices'])
        images[split] = {sample['img_path'] for sample in samples}
        if samples:
            lines.append(_summary(split, samples, classes, findings))
            _check_model(plain_config(cfg)['model'], classes, findings)
    findings.raise_faults()
    for split in images.keys() - {'train'}:
        for image in sorted(images[split] & images.get('train', set())):
            findings.note(image, f'{split} images are also trained on, which flatters the score')
    return [*lines, *findings.remarks()]


def _is_stock(settings: Any) -> bool:
    with DATASETS.switch_scope_and_registry(settings.get('_scope_')) as registry:
        kind = registry.get(settings['type']) if isinstance(settings['type'], str) else settings['type']
    return any(base.__name__ in ('BaseDetDataset', 'BaseSegDataset') for base in getattr(kind, '__mro__', ()))


def _read(dataset: Any, settings: Any, cfg: Config, split: str, findings: Findings) -> list[dict[str, Any]] | None:
    reader = reader_of(dataset)
    if reader and not dataset.metainfo.get('classes'):
        raise ExpandError(f'the {split} data set names no classes. Add metainfo=dict(classes=(...))')
    if reader in ('XMLDataset', 'CocoDataset'):
        return (voc.data_list if reader == 'XMLDataset' else coco.check)(dataset, findings)
    steps = getattr(getattr(dataset, 'pipeline', None), 'transforms', [])
    # A transform of the user's own may give the values another meaning.
    own = any(not type(step).__module__.startswith(('mmcv.', 'mmseg.', 'expand_mm.')) for step in steps)
    if not reader or own or 'LoadAnnotations' not in map(type_name, settings.get('pipeline', ())):
        return None
    mapping = next((TRANSFORMS.build(step) for step in settings['pipeline'] if type_name(step) == 'MaskValues'), None)
    reader_of_labels = plain_config(cfg)['model'] if split == 'train' else cfg.get(f'{split}_evaluator')
    return masks.check(dataset, mapping, next(_values(reader_of_labels, 'ignore_index'), masks.IGNORED), findings)


def _subset(samples: list[Any], indices: Any) -> list[Any]:
    if isinstance(indices, int):
        return samples[:indices] if indices >= 0 else samples[indices:]
    return [samples[index] for index in indices if -len(samples) <= index < len(samples)]


def _summary(split: str, samples: list[dict[str, Any]], classes: Sequence[Any], findings: Findings) -> str:
    boxes = 'instances' in samples[0]
    labels = (
        label for s in samples for label in ([box['bbox_label'] for box in s['instances']] if boxes else s['labels'])
    )
    counts = collections.Counter(label for label in labels if label in range(len(classes)))
    if (
        split != 'test'
        and len(counts) < (1 if boxes or split == 'val' else min(2, len(classes)))
        and not findings.faults
    ):
        cause = f'{split} has no boxes of any class' if boxes else f"{split}'s masks hold fewer than two classes"
        findings.fault(samples[0]['img_path'] + ' and the rest', cause, 'Correct the classes or the labels')
    for label in range(len(classes)) if split == 'train' else ():
        if not counts[label]:
            findings.note(classes[label], 'classes that no training image shows cannot be learned')
    return (
        f'{split}: {len(samples)} images, '
        + f'{counts.total()} boxes, ' * boxes
        + f'{len(counts)} of {len(classes)} classes'
    )


def _check_model(model: Any, classes: Sequence[Any], findings: Findings) -> None:
    most = max((count for count in _values(model, 'num_classes') if isinstance(count, int)), default=len(classes))
    if most < len(classes) and not (most == 1 and ('decode_head' in model or 'rpn_head' in model)):
        findings.fault('the config', f'the model has {most} classes, and the data {len(classes)}', 'Raise num_classes')


def _values(node: Any, key: str) -> Iterator[Any]:
    if isinstance(node, Mapping) and key in node:
        yield node[key]
    for child in node.values() if isinstance(node, Mapping) else node if isinstance(node, (list, tuple)) else ():
        yield from _values(child, key)
