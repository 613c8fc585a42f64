"""The configs of a comparison: variants, crossed with learning rates, label noise and seeds."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS

from ...data.checking import wrapped
from ...plugin.settings import values as config_values
from ...plugin.settings.keys import plain_config, split_model_config, top_level_settings
from ...plugin.settings.options import parse_options
from ...support.configs import schedulers_of, type_name
from ...support.errors import ExpandError
from .inputs import Fingerprints
from .runs import Run

PLAIN = 'plain'
START = 'load_from'  # the row of the checkpoint that the runs start from
# The settings of MMEngine's schedulers that are rates themselves, and not factors on the optimizer's.
ABSOLUTE_RATES = ('eta_max', 'eta_min', 'min_value')


def as_dict(cfg: Config) -> dict[str, Any]:
    """A config as a dict, with its ``expand`` keys checked."""
    top_level_settings(cfg)
    split_model_config(cfg.model)
    return config_values.as_dict(cfg)


def variants_of(
    cfg: Config, settings: Sequence[Mapping[str, Any]], others: Mapping[str, Config]
) -> dict[str, dict[str, Any]]:
    """The plain config, then one variant for each setting and each other config."""
    given = as_dict(cfg)
    plain = {**plain_config(cfg), 'load_from': given.get('load_from')}
    variants = {PLAIN: plain}
    for setting in settings:
        options = parse_options(setting, '--expand')
        extras = [f'{name}={value}' for name, value in setting.items() if name not in ('type', 'r')]
        variants[' '.join([options.type, f'r={options.r:g}', *extras])] = {**plain, 'expand': dict(setting)}
    for name, other in others.items():
        if name in (*variants, START):
            raise ExpandError(f"--variant: the name '{name}' is taken")
        variants[name] = as_dict(other)
    return variants


def is_plain(cfg: Config) -> bool:
    return cfg.get('expand') is None and plain_config(cfg)['model'] == as_dict(cfg)['model']


def runs_of(
    variants: Mapping[str, dict[str, Any]],
    lrs: Sequence[float] | None,
    shares: Sequence[float],
    seeds: Sequence[int],
    root: Path,
) -> list[Run]:
    """All runs, seed by seed, so that an interrupted comparison has whole pairs.

    A variant with another optimizer or rate than the plain config's keeps its own. The others take each of ``lrs``.
    """
    recipes = {name: (config.get('optim_wrapper') or {}).get('optimizer') or {} for name, config in variants.items()}
    for name, optimizer in recipes.items():
        if not isinstance(optimizer.get('lr'), (int, float)) or not optimizer['lr'] > 0:
            raise ExpandError(f'compare needs a positive optim_wrapper.optimizer.lr in the config of {name}')
    recipes = {name: (type_name(optimizer), optimizer['lr']) for name, optimizer in recipes.items()}
    runs = {}
    fingerprints = Fingerprints(root.parent)
    for seed, share, rate, name in itertools.product(seeds, shares, lrs or [recipes[PLAIN][1]], variants):
        own_rate = recipes[name] != recipes[PLAIN]
        config = copy.deepcopy(variants[name])
        lr = recipes[name][1] if own_rate else rate
        config['randomness'] = {**(config.get('randomness') or {}), 'seed': seed}
        _set_rate(config, lr)
        if share:
            _corrupt(config, share)
        runs[seed, share, lr, name] = Run(name, lr, share, seed, config, root, fingerprints.of(config), own_rate)
    return list(runs.values())


def start_of(plain: dict[str, Any], root: Path) -> list[Run]:
    """The run that scores the config's ``load_from``, if it has one: training may well make that worse."""
    if not plain.get('load_from'):
        return []
    return [Run(START, 0.0, 0.0, 0, plain, root, Fingerprints(root.parent).of(plain), trains=False)]


def _set_rate(config: dict[str, Any], lr: float) -> None:
    """Scale the whole schedule, so that it keeps its shape."""
    optimizer = config['optim_wrapper']['optimizer']
    scale = lr / optimizer['lr']
    optimizer['lr'] = lr
    for scheduler in schedulers_of(config):
        if type_name(scheduler).endswith('LR') or scheduler.get('param_name') == 'lr':
            for key in (key for key in ABSOLUTE_RATES if scheduler.get(key) and scale != 1):
                value = scheduler[key]
                scheduler[key] = [each * scale for each in value] if isinstance(value, (list, tuple)) else value * scale


def _corrupt(config: dict[str, Any], share: float) -> None:
    """Corrupt the training labels alone."""
    dataset = config['train_dataloader']['dataset']
    classes = DATASETS.build({**copy.deepcopy(dataset), 'lazy_init': True}).metainfo['classes']
    places = [(steps, i) for steps in _pipelines(dataset) for i, step in enumerate(steps) if _loads_labels(step)]
    if not places:
        raise ExpandError('--corrupt: the training pipeline has no LoadAnnotations')
    for steps, index in places:
        place = index + 1
        if place < len(steps) and type_name(steps[place]) == 'MaskValues':
            place += 1
        steps.insert(place, {'type': 'CorruptLabels', 'share': share, 'num_classes': len(classes)})


def _loads_labels(step: Any) -> bool:
    return type_name(step) == 'LoadAnnotations'


def _pipelines(dataset: dict[str, Any]) -> Iterator[list[Any]]:
    if 'pipeline' in dataset:
        dataset['pipeline'] = list(dataset['pipeline'])
        yield dataset['pipeline']
    for inner in wrapped(dataset):
        yield from _pipelines(inner)
