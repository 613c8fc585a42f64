"""The configs of a comparison: variants, crossed with learning rates, label noise and seeds."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS

from ..algebra.options import parse_options
from ..checkpoint.builtin_types import import_path, to_builtin
from ..engine.config_keys import plain_config, split_model_config, top_level_settings, type_name
from ..errors import ExpandError
from .runs import Run

PLAIN = 'plain'


def as_dict(cfg: Config) -> dict[str, Any]:
    """A config as plain data, with its ``expand`` keys checked."""
    top_level_settings(cfg)
    split_model_config(cfg.model)
    return to_builtin(cfg.to_dict(), import_path)


def variants_of(
    cfg: Config, settings: Sequence[Mapping[str, Any]], others: Mapping[str, Config]
) -> dict[str, dict[str, Any]]:
    """The plain config, then one variant for each setting and each other config."""
    given = as_dict(cfg)
    plain = {**to_builtin(plain_config(cfg), import_path), 'load_from': given.get('load_from')}
    variants = {PLAIN: plain}
    for setting in settings:
        options = parse_options(setting, '--expand')
        extras = [f'{name}={value}' for name, value in setting.items() if name not in ('type', 'r')]
        variants[' '.join([options.type, f'r={options.r:g}', *extras])] = {**plain, 'expand': to_builtin(setting)}
    for name, other in others.items():
        if name in variants:
            raise ExpandError(f"--variant: the name '{name}' is taken")
        variants[name] = as_dict(other)
    return variants


def is_plain(cfg: Config) -> bool:
    return cfg.get('expand') is None and plain_config(cfg)['model'] == cfg.to_dict()['model']


def runs_of(
    variants: Mapping[str, dict[str, Any]],
    lrs: Sequence[float] | None,
    shares: Sequence[float],
    seeds: Sequence[int],
    root: Path,
) -> list[Run]:
    """All runs, seed by seed, so that an interrupted comparison has whole pairs."""
    if 'lr' not in (variants[PLAIN].get('optim_wrapper') or {}).get('optimizer', {}):
        raise ExpandError('compare needs optim_wrapper.optimizer.lr in the config')
    lrs = lrs or [variants[PLAIN]['optim_wrapper']['optimizer']['lr']]
    runs = []
    for seed, share, lr, name in dict.fromkeys(itertools.product(seeds, shares, lrs, variants)):
        config = copy.deepcopy(variants[name])
        config['randomness'] = {**config.get('randomness', {}), 'seed': seed}
        config['optim_wrapper']['optimizer']['lr'] = lr
        if share:
            _corrupt(config, share)
        runs.append(Run(name, lr, share, seed, config, root))
    return runs


def _corrupt(config: dict[str, Any], share: float) -> None:
    """Corrupt the training labels alone."""
    dataset = config['train_dataloader']['dataset']
    classes = DATASETS.build({**copy.deepcopy(dataset), 'lazy_init': True}).metainfo['classes']
    places = [(steps, i) for steps in _pipelines(dataset) for i, step in enumerate(steps) if _loads_labels(step)]
    if not places:
        raise ExpandError('--corrupt: the training pipeline has no LoadAnnotations')
    for steps, index in places:
        steps.insert(index + 1, {'type': 'CorruptLabels', 'share': share, 'num_classes': len(classes)})


def _loads_labels(step: Any) -> bool:
    return type_name(step) == 'LoadAnnotations'


def _pipelines(dataset: dict[str, Any]) -> Iterator[list[Any]]:
    if 'pipeline' in dataset:
        dataset['pipeline'] = list(dataset['pipeline'])
        yield dataset['pipeline']
    for inner in dataset.get('datasets', [dataset['dataset']] if 'dataset' in dataset else []):
        yield from _pipelines(inner)
