"""The text of a user's config. It inherits from nothing, so no later release can change its meaning."""

from __future__ import annotations

import copy
import math
from pathlib import Path

from ..data import manifest
from ..data.manifest import MANIFEST_KEY
from ..plugin.settings.text import Code, config_text, literal
from .folders.reading import Understood
from .folders.splitting import SPLITS
from .pipelines import pipelines
from .recipe import VALIDATIONS, Recipe
from .start import Start
from .storing import MASKS

NO_MIRRORING = "train_pipeline[-2]['prob'] = 0.0"
GPU_WORKERS = 4
# The starter's settings that have nothing to do with the data.
RUNTIME = (
    'default_scope',
    'precision_recall',
    'channels_last',
    'cache_images',
    'default_hooks',
    'log_processor',
    'visualizer',
    'env_cfg',
    'val_cfg',
    'test_cfg',
)


def config_for(understood: Understood, recipe: Recipe, start: Start, root: Path, stored: Path) -> str:
    """The config for the images under ``root``, whose labels and first weights are in ``stored``."""
    settings = start.applied(recipe.settings, stored)
    train_pipeline, test_pipeline = pipelines(understood, recipe)
    parts = [
        _head(understood, recipe),
        _schedule(understood, recipe, settings),
        config_text({'train_pipeline': train_pipeline, 'test_pipeline': test_pipeline}),
        _data(understood, recipe, root, stored),
        config_text({key: settings[key] for key in ('model', 'load_from') if key in settings}),
        _runtime(understood, recipe, settings),
    ]
    return '\n'.join(parts)


def _head(understood: Understood, recipe: Recipe) -> str:
    lines = [
        "__import__('expand_mm')  # for mmdet's and mmseg's own scripts",
        '',
        "expand = dict(type='CK', r=4)",
        f'classes = {literal(understood.labels.classes)}',
        f'size = {recipe.size}  # the width and height that images are scaled to fit in',
    ]
    if recipe.crop:
        lines.append(f'crop = {recipe.crop[::-1]}  # the height and width that training takes from them')
    return '\n'.join(lines) + '\n'


def _schedule(understood: Understood, recipe: Recipe, settings: dict) -> str:
    loop = {'type': 'EpochBasedTrainLoop', 'max_epochs': recipe.epochs}
    if recipe.has_masks:
        loop = {'type': 'IterBasedTrainLoop', 'max_iters': recipe.steps(len(understood.splits['train']))}
    optimizer = settings['optim_wrapper']
    if recipe.on_gpu:
        optimizer = {**optimizer, 'type': 'AmpOptimWrapper', 'loss_scale': 'dynamic'}
    return config_text(
        {
            'train_cfg': {**loop, 'val_interval': _interval(understood, recipe)},
            'optim_wrapper': optimizer,
            'param_scheduler': settings['param_scheduler'],
        }
    )


def _interval(understood: Understood, recipe: Recipe) -> int:
    """Between validations and checkpoints, in the loop's own unit."""
    length = recipe.steps(len(understood.splits['train'])) if recipe.has_masks else recipe.epochs
    return math.ceil(length / VALIDATIONS)


def _runtime(understood: Understood, recipe: Recipe, settings: dict) -> str:
    runtime = copy.deepcopy({key: settings[key] for key in RUNTIME if key in settings})
    runtime['default_hooks']['checkpoint']['interval'] = _interval(understood, recipe)
    return config_text(runtime)


def _data(understood: Understood, recipe: Recipe, root: Path, stored: Path) -> str:
    data: dict[str, object] = {'type': 'CocoDataset', 'data_root': str(root), 'data_prefix': {'img': ''}}
    if recipe.has_masks:
        prefixes = {'img_path': '', 'seg_map_path': str(stored / MASKS)}
        data.update(type='BaseSegDataset', data_prefix=prefixes, img_suffix='')
    text = (
        f'{MANIFEST_KEY} = {literal(str(stored / manifest.NAME))}  # A run stops if the files that it lists change.\n'
    )
    text += config_text({'data': {**data, 'metainfo': {'classes': Code('classes')}}})
    for split in SPLITS:
        source = split
        if split not in understood.splits:
            source = 'val'
            text += '# The folder has no test split.\n'
        labels = str(stored / f'{source}.{"txt" if recipe.has_masks else "json"}')
        text += config_text({f'{split}_dataloader': _loader(recipe, split, labels)})
        if split != 'train':
            text += config_text({f'{split}_evaluator': _evaluator(understood, labels)})
    return text


def _loader(recipe: Recipe, split: str, labels: str) -> dict[str, object]:
    if split == 'train':
        batch_size = recipe.batch_size
        sampler = {'type': 'InfiniteSampler' if recipe.has_masks else 'DefaultSampler', 'shuffle': True}
        use = 'pipeline=train_pipeline'
    else:
        # Masks differ in shape, and a whole image takes far more memory than a crop.
        batch_size = 1 if recipe.crop else 8
        sampler = {'type': 'DefaultSampler', 'shuffle': False}
        use = 'pipeline=test_pipeline, test_mode=True'
    loader = {'batch_size': batch_size, 'sampler': sampler}
    if recipe.on_gpu:
        loader.update(num_workers=GPU_WORKERS, persistent_workers=True)
    dataset: object = Code(f'dict(data, ann_file={literal(labels)}, {use})')
    if split == 'train' and recipe.repeats > 1:
        dataset = {'type': 'RepeatDataset', 'times': recipe.repeats, 'dataset': dataset}
    return {**loader, 'dataset': dataset}


def _evaluator(understood: Understood, labels: str) -> dict[str, str]:
    if understood.task == 'masks':
        return {'type': 'IoUMetric'}
    if any(shape.crowd for part in understood.splits.values() for sample in part for shape in sample.shapes):
        return {'type': 'CocoMetric', 'ann_file': labels}  # VOC's metric knows nothing of crowds.
    return {'type': 'VOCMetric', 'eval_mode': 'area'}
