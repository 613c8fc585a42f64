"""The text of a user's config."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

from mmengine.config import Config

from ..data import manifest
from ..folders.reading import Understood
from ..folders.splitting import SPLITS
from ..settings.text import literal
from ..stock import our_config
from .mirroring import handed_classes
from .recipe import ROOM_FOR_BOXES, Recipe, anchors
from .storing import MASKS

# The first of each is the default.
DETECTORS = ('resnet', 'depthwise', 'yolo_lite', 'yolox_nano')
SEGMENTORS = ('unet', 'unet_narrow')
VALIDATIONS = 4
NO_MIRRORING = "train_pipeline[-2]['prob'] = 0.0"


def config_for(understood: Understood, recipe: Recipe, model: str, root: Path, stored: Path) -> str:
    """The config for the images under ``root``, whose labels are in ``stored``."""
    base = our_config(f'starters/{model}.py')
    starter = Config.fromfile(base)
    of_model = _segmentor if understood.task == 'masks' else _detector
    lines = [
        f'_base_ = {literal(str(base))}',
        '',
        "expand = dict(type='CK', r=4)",
        f'classes = [{", ".join(map(literal, understood.labels.classes))}]',
        f'size = {recipe.size}  # the width and height that images are scaled to',
        *of_model(understood, recipe, starter),
        '',
        *_pipelines(understood, recipe),
        '',
        *_data(understood, recipe, root, stored),
    ]
    return '\n'.join(lines) + '\n'


def _detector(understood: Understood, recipe: Recipe, starter: Config) -> list[str]:
    assert recipe.boxes is not None
    lines = []
    head = 'num_classes=len(classes)'
    if strides := starter.model.bbox_head.get('featmap_strides'):
        head += ', anchor_generator=dict(base_sizes=anchors)'
        lines.append(f'anchors = {anchors(recipe.boxes, recipe.size, len(strides))}')
    return [
        *lines,
        f'model = dict(bbox_head=dict({head}){_detection_limits(understood, starter)})',
        f'train_cfg = dict(max_epochs={recipe.epochs}, val_interval={math.ceil(recipe.epochs / VALIDATIONS)})',
    ]


def _detection_limits(understood: Understood, starter: Config) -> str:
    """The starter's limits grow alike, until the fullest image's boxes fit with room to spare."""
    most_boxes = max(len(sample.shapes) for part in understood.splits.values() for sample in part)
    limits = {key: value for key, value in starter.model.test_cfg.items() if key in ('max_per_img', 'nms_pre')}
    times = math.ceil(ROOM_FOR_BOXES * most_boxes / limits.get('max_per_img', math.inf))
    if times <= 1:
        return ''
    return f', test_cfg={literal({key: times * value for key, value in limits.items()})}'


def _segmentor(understood: Understood, recipe: Recipe, starter: Config) -> list[str]:
    assert recipe.crop is not None
    shown = recipe.epochs * len(understood.splits['train'])
    steps = 100 * math.ceil(shown / starter.train_dataloader.batch_size / 100)
    return [
        f'crop = {recipe.crop[::-1]}  # height and width',
        'model = dict(data_preprocessor=dict(size=crop), decode_head=dict(num_classes=len(classes)))',
        f'train_cfg = dict(max_iters={steps}, val_interval={steps // VALIDATIONS})',
    ]


def _pipelines(understood: Understood, recipe: Recipe) -> list[str]:
    lines = [
        'train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline',
        "train_pipeline[2]['scale'] = test_pipeline[1]['scale'] = size",
    ]
    if understood.task == 'masks':
        lines.append("train_pipeline[3]['crop_size'] = crop")
    elif recipe.crop:
        lines.append(f"train_pipeline[3] = dict(type='RandomCrop', crop_size={recipe.crop}, allow_negative_crop=True)")
    if handed_classes(understood.labels.classes):
        lines.append(f'{NO_MIRRORING}  # no RandomFlip, since a mirror would change some classes')
    if understood.window:
        sixteen_bits = all(image.depth in ('uint16', 'int16') for image in understood.facts.values())
        lines.append("# The images keep their depth. Normalize takes their range to an 8-bit image's.")
        lines.append(f'train_pipeline[:1] = test_pipeline[:1] = {literal(understood.window.transforms(sixteen_bits))}')
    return lines


def _data(understood: Understood, recipe: Recipe, root: Path, stored: Path) -> list[str]:
    settings: dict[str, object] = {'type': 'CocoDataset', 'data_root': str(root), 'data_prefix': {'img': ''}}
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
        batch = 'batch_size=1, ' if recipe.crop and split != 'train' else ''  # Whole images take far more memory.
        remark = '  # The folder has no test split.' if is_missing else ''
        lines.append(f'{split}_dataloader = dict({batch}dataset=dict(data, ann_file={labels}, {use})){remark}')
        if has_crowds and understood.task == 'boxes' and split != 'train':  # VOC's metric knows nothing of crowds.
            lines.append(f"{split}_evaluator = dict(_delete_=True, type='CocoMetric', ann_file={labels})")
    return lines


def _arguments(settings: Mapping[str, object]) -> str:
    return ', '.join(f'{key}={literal(value)}' for key, value in settings.items())
