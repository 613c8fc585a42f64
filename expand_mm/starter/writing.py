"""The text of a user's config."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..data import manifest
from ..folders.reading import Understood
from ..folders.splitting import SPLITS
from ..settings.text import literal
from ..stock import our_config
from . import recipe
from .storing import MASKS

# The first of each is the default.
DETECTORS = ('resnet', 'depthwise', 'yolo_lite', 'yolox_nano')
SEGMENTORS = ('unet', 'unet_narrow')


def config_for(understood: Understood, model: str, root: Path, stored: Path) -> str:
    """The config for the images under ``root``, whose labels are in ``stored``."""
    base = our_config(f'starters/{model}.py')
    starter = Config.fromfile(base)
    sizes = recipe.Sizes.of(understood.splits['train'], understood.labels.classes if understood.task == 'boxes' else ())
    size = recipe.image_size(sizes)
    has_masks = understood.task == 'masks'
    lines = [
        f'_base_ = {literal(str(base))}',
        '',
        "expand = dict(type='CK', r=4)",
        f'classes = [{", ".join(map(literal, understood.labels.classes))}]',
        f'size = {size}  # the width and height that images are scaled to',
        *(_segmentor(starter, sizes, size) if has_masks else _detector(starter, sizes, size)),
        '',
        'train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline',
        "train_pipeline[2]['scale'] = test_pipeline[1]['scale'] = size",
    ]
    if has_masks:
        lines.append("train_pipeline[3]['crop_size'] = crop")
    if understood.window:
        sixteen_bits = next(iter(understood.facts.values())).depth in ('uint16', 'int16')
        lines.append("# The images keep their depth. Normalize takes their range to an 8-bit image's.")
        lines.append(f'train_pipeline[:1] = test_pipeline[:1] = {literal(understood.window.transforms(sixteen_bits))}')
    return '\n'.join([*lines, '', *_data(understood, root, stored)]) + '\n'


def _data(understood: Understood, root: Path, stored: Path) -> list[str]:
    settings: dict[str, Any] = {'type': 'CocoDataset', 'data_root': str(root), 'data_prefix': {'img': ''}}
    ending = 'json'
    if understood.task == 'masks':
        settings['type'] = 'BaseSegDataset'
        settings['data_prefix'] = {'img_path': '', 'seg_map_path': str(stored / MASKS)}
        settings['img_suffix'] = ''
        ending = 'txt'
    lines = [
        f'{manifest.KEY} = {literal(str(stored / manifest.NAME))}  # A run stops if the files that it lists change.',
        f'data = dict({_arguments(settings)}, metainfo=dict(classes=classes))',
    ]
    has_crowds = any(shape.crowd for part in understood.splits.values() for each in part for shape in each.shapes)
    for split in SPLITS:
        is_missing = split not in understood.splits
        labels = literal(str(stored / f'{"val" if is_missing else split}.{ending}'))
        use = 'pipeline=train_pipeline' if split == 'train' else 'pipeline=test_pipeline, test_mode=True'
        remark = '  # The folder has no test split.' if is_missing else ''
        lines.append(f'{split}_dataloader = dict(dataset=dict(data, ann_file={labels}, {use})){remark}')
        if has_crowds and understood.task == 'boxes' and split != 'train':  # VOC's metric knows nothing of crowds.
            lines.append(f"{split}_evaluator = dict(_delete_=True, type='CocoMetric', ann_file={labels})")
    return lines


def _arguments(settings: Mapping[str, Any]) -> str:
    return ', '.join(f'{key}={literal(value)}' for key, value in settings.items())


def _detector(starter: Config, sizes: recipe.Sizes, size: recipe.Size) -> list[str]:
    lines = []
    head = 'num_classes=len(classes)'
    if strides := starter.model.bbox_head.get('featmap_strides'):
        head += ', anchor_generator=dict(base_sizes=anchors)'
        lines.append(f'anchors = {recipe.anchors(sizes, size, len(strides))}')
    epochs = recipe.epochs(len(sizes.images), size)
    return [
        *lines,
        f'model = dict(bbox_head=dict({head}))',
        f'train_cfg = dict(max_epochs={epochs}, val_interval={epochs // 4})',
    ]


def _segmentor(starter: Config, sizes: recipe.Sizes, size: recipe.Size) -> list[str]:
    crop = min(recipe.CROP, size[1]), min(recipe.CROP, size[0])
    images = len(sizes.images)
    steps = 100 * math.ceil(recipe.epochs(images, crop) * images / starter.train_dataloader.batch_size / 100)
    return [
        f'crop = {crop}  # height and width',
        'model = dict(data_preprocessor=dict(size=crop), decode_head=dict(num_classes=len(classes)))',
        f'train_cfg = dict(max_iters={steps}, val_interval={steps // 4})',
    ]
