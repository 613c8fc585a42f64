"""The text of a user's config. It inherits from nothing, so no later release can change its meaning."""

from __future__ import annotations

import copy
import math
from pathlib import Path

from ..data import manifest
from ..data.manifest import MANIFEST_KEY
from ..plugin.settings.keys import DEVICE_KEY
from ..plugin.settings.project import Project
from ..plugin.settings.text import Code, config_text, literal
from .folders.reading import Understood
from .folders.splitting import SPLITS
from .pipelines import pipelines
from .recipe import VALIDATIONS, Recipe
from .start import Start
from .storing import MASKS

NO_MIRRORING = "train_pipeline[-2]['prob'] = 0.0"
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


def config_for(understood: Understood, recipe: Recipe, start: Start, project: Project, folder: Path) -> str:
    """The text of a config file in ``folder``."""
    stored = Path(project.splits)
    settings = start.applied(recipe.settings, stored)
    train_pipeline, test_pipeline = pipelines(understood, recipe)
    parts = [
        _head(understood, recipe),
        _schedule(understood, recipe, settings),
        config_text({'train_pipeline': train_pipeline, 'test_pipeline': test_pipeline}),
        project.finding(folder),
        _data(understood, recipe, project),
        config_text({key: project.as_code(settings[key]) for key in ('model', 'load_from') if key in settings}),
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
    warm_up, *later = settings['param_scheduler']
    half = recipe.steps(len(understood.splits['train'])) // 2
    warm_up = {**warm_up, 'end': min(warm_up['end'], max(half, 2))}
    return config_text(
        {
            'train_cfg': {**loop, 'val_interval': _interval(understood, recipe)},
            'optim_wrapper': settings['optim_wrapper'],
            'param_scheduler': [warm_up, *later],
        }
    )


def _interval(understood: Understood, recipe: Recipe) -> int:
    """Between validations and checkpoints, in the loop's own unit."""
    length = recipe.steps(len(understood.splits['train'])) if recipe.has_masks else recipe.epochs
    return math.ceil(length / VALIDATIONS)


def _runtime(understood: Understood, recipe: Recipe, settings: dict) -> str:
    runtime = copy.deepcopy({key: settings[key] for key in RUNTIME if key in settings})
    runtime['default_hooks']['checkpoint']['interval'] = _interval(understood, recipe)
    return f'{DEVICE_KEY} = True  # With a GPU: mixed precision, and loader workers.\n{config_text(runtime)}'


def _data(understood: Understood, recipe: Recipe, project: Project) -> str:
    def stored(name: str) -> object:
        return project.as_code(str(Path(project.splits, name)))

    data = {'type': 'CocoDataset', 'data_root': project.as_code(project.images), 'data_prefix': {'img': ''}}
    if recipe.has_masks:
        data.update(type='BaseSegDataset', data_prefix={'img_path': '', 'seg_map_path': stored(MASKS)}, img_suffix='')
    text = f'{MANIFEST_KEY} = {literal(stored(manifest.NAME))}  # A run stops if the files that it lists change.\n'
    text += config_text({'data': {**data, 'metainfo': {'classes': Code('classes')}}})
    for split in SPLITS:
        source = split
        if split not in understood.splits:
            source = 'val'
            text += '# The folder has no test split.\n'
        labels = stored(f'{source}.{"txt" if recipe.has_masks else "json"}')
        text += config_text({f'{split}_dataloader': _loader(recipe, split, labels)})
        if split != 'train':
            text += config_text({f'{split}_evaluator': _evaluator(understood, labels)})
    return text


def _loader(recipe: Recipe, split: str, labels: object) -> dict[str, object]:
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
    dataset: object = Code(f'dict(data, ann_file={literal(labels)}, {use})')
    if split == 'train' and recipe.repeats > 1:
        dataset = {'type': 'RepeatDataset', 'times': recipe.repeats, 'dataset': dataset}
    return {**loader, 'dataset': dataset}


def _evaluator(understood: Understood, labels: object) -> dict[str, object]:
    if understood.task == 'masks':
        return {'type': 'IoUMetric'}
    if any(shape.crowd for part in understood.splits.values() for sample in part for shape in sample.shapes):
        return {'type': 'CocoMetric', 'ann_file': labels}  # VOC's metric knows nothing of crowds.
    return {'type': 'VOCMetric', 'eval_mode': 'area'}
