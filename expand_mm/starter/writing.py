"""The text of a user's config."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..settings.text import literal
from ..stock import our_config
from . import recipe
from .labels import Labels

# The first of each is the default.
DETECTORS, SEGMENTORS = ('resnet', 'depthwise', 'yolo_lite', 'yolox_nano'), ('unet', 'unet_narrow')
DATASETS = {'voc': 'XMLDataset', 'coco': 'CocoDataset', 'masks': 'BaseSegDataset'}
PREFIXES = {'voc': {'sub_data_root': ''}, 'coco': {'img': ''}}


def config_for(
    root: Path, kind: str, model: str, labels: Labels, datasets: Mapping[str, list[dict[str, Any]]], images: int
) -> str:
    """``datasets`` has each split's settings, and ``images`` is the number that train."""
    base, size = our_config(f'starters/{model}.py'), recipe.image_size(labels)
    starter = Config.fromfile(base)
    everyone = [settings for split in datasets.values() for settings in split]
    shared = {key: value for key, value in everyone[0].items() if all(each[key] == value for each in everyone)}
    shared = {key: value for key, value in shared.items() if key != 'ann_file'}
    common = {
        'type': DATASETS[kind],
        'data_root': str(root),
        **({'data_prefix': PREFIXES[kind]} if kind in PREFIXES else {}),
    }
    lines = [
        f'_base_ = {literal(str(base))}',
        '',
        "expand = dict(type='CK', r=4)",
        f'classes = [{", ".join(map(literal, labels.classes))}]',
        f'size = {size}  # the width and height that images are scaled to',
        *(_segmentor(starter, labels, size, images) if kind == 'masks' else _detector(starter, labels, size, images)),
        '',
        f'data = dict({_arguments(common)}metainfo=dict(classes=classes))',
        *[f'data = dict(data, {_arguments(shared)[:-2]})'] * bool(shared),
        'train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline',
        "train_pipeline[2]['scale'] = test_pipeline[1]['scale'] = size",
    ]
    if kind == 'masks':
        lines += ["train_pipeline[3]['crop_size'] = crop"]
    if labels.mapping:
        lines += [f'mask_values = {literal({"type": "MaskValues", **labels.mapping})}']
        lines += ['train_pipeline.insert(2, mask_values)', 'test_pipeline.insert(3, mask_values)']
    for split in ('train', 'val', 'test'):
        use = 'pipeline=train_pipeline' if split == 'train' else 'pipeline=test_pipeline, test_mode=True'
        own = (
            _arguments({key: value for key, value in settings.items() if key not in shared})
            for settings in datasets.get(split, datasets['val'])
        )
        parts = [f'dict(data, {settings}{use})' for settings in own]
        dataset = parts[0] if len(parts) == 1 else f"dict(type='ConcatDataset', datasets=[{', '.join(parts)}])"
        remark = '' if split in datasets else '  # The folder has no test split.'
        lines.append(f'{split}_dataloader = dict(dataset={dataset}){remark}')
    return '\n'.join(lines) + '\n'


def _arguments(settings: Mapping[str, Any]) -> str:
    return ''.join(f'{key}={literal(value)}, ' for key, value in settings.items())


def _detector(starter: Config, labels: Labels, size: recipe.Size, images: int) -> list[str]:
    lines = []
    head, epochs = 'num_classes=len(classes)', recipe.epochs(images, size)
    if strides := starter.model.bbox_head.get('featmap_strides'):
        head += ', anchor_generator=dict(base_sizes=anchors)'
        lines = [f'anchors = {recipe.anchors(labels, size, len(strides))}']
    lines += [
        f'model = dict(bbox_head=dict({head}))',
        f'train_cfg = dict(max_epochs={epochs}, val_interval={epochs // 4})',
    ]
    return lines + [f'ignore_classes = {literal(labels.left_out)}'] * bool(labels.left_out)


def _segmentor(starter: Config, labels: Labels, size: recipe.Size, images: int) -> list[str]:
    crop = min(recipe.CROP, size[1]), min(recipe.CROP, size[0])
    steps = 100 * math.ceil(recipe.epochs(images, crop) * images / starter.train_dataloader.batch_size / 100)
    return [
        f'crop = {crop}  # height and width',
        'model = dict(data_preprocessor=dict(size=crop), decode_head=dict(num_classes=len(classes)))',
        f'train_cfg = dict(max_iters={steps}, val_interval={steps // 4})',
    ]
