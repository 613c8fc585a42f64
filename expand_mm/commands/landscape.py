"""Draw the training loss around checkpoints, on [-1, 1] along two filter-normalised random directions."""

from __future__ import annotations

import argparse
import csv
import itertools
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.runner import Runner

from ..data.datasets import enter_scope
from ..plugin.checkpoint.stored_chains import factors_in
from ..plugin.models.plain import load_plain_model
from ..plugin.settings.reading import load_config
from ..studies.analysis.landscape import coordinates, loss_surface, plot_surfaces
from ..studies.analysis.probing import random_batches
from ..support.errors import ExpandError
from ..support.randomness import private_randomness
from .arguments import positive_int
from .common import add_config_arguments

MAX_GRID = 201


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument('checkpoints', nargs='+', type=Path, metavar='CKPT', help='plain, merged or expanded files')
    parser.add_argument('--grid', type=positive_int, default=21, help=f'points along each axis, 2 to {MAX_GRID}')
    parser.add_argument('--out', type=Path, default=Path('landscape.png'), help='the grid goes beside it as .csv')
    parser.add_argument('--batches', type=positive_int, default=4, help='training batches to average over')
    parser.add_argument('--seed', type=int, default=0, help='picks the batches and the directions')
    parser.add_argument(
        '--space',
        nargs='+',
        choices=['merged', 'factors'],
        default=['merged'],
        help='one for all checkpoints, or one each; merged, the default, is the fair comparison with a plain model',
    )


def run(args: argparse.Namespace) -> None:
    spaces = args.space * len(args.checkpoints) if len(args.space) == 1 else args.space
    if len(spaces) != len(args.checkpoints):
        raise ExpandError(f'--space has {len(spaces)} values for {len(args.checkpoints)} checkpoints')
    if not 2 <= args.grid <= MAX_GRID:
        raise ExpandError(f'--grid must be from 2 to {MAX_GRID}; got {args.grid}')
    if args.out.suffix.lower() not in ('.png', '.pdf', '.svg', '.jpg'):
        raise ExpandError(f'--out must end in .png, .pdf, .svg or .jpg; got {args.out}')
    cfg = load_config(args.config, args.cfg_options)
    enter_scope(cfg)
    models = [load_plain_model(cfg, path).to(get_device()) for path in args.checkpoints]
    chains = list(map(_chains_to_move, args.checkpoints, spaces))
    args.out.parent.mkdir(parents=True, exist_ok=True)
    batches = _fixed_batches(cfg, models[0].data_preprocessor, args.batches, args.seed)
    surfaces = [loss_surface(model, own, batches, args.grid, args.seed) for model, own in zip(models, chains)]
    titles = [f'{Path(*path.parts[-2:])}\n{space}' for path, space in zip(args.checkpoints, spaces)]
    plot_surfaces(surfaces, titles, args.out)
    points = list(itertools.product(coordinates(args.grid).round(6), repeat=2))
    with open(args.out.with_suffix('.csv'), 'w', newline='', encoding='utf-8') as file:
        writer = csv.writer(file, lineterminator='\n')
        writer.writerow(['checkpoint', 'space', 'x', 'y', 'loss'])
        for path, space, surface in zip(args.checkpoints, spaces, surfaces):
            writer.writerows([path.absolute(), space, x, y, loss] for (y, x), loss in zip(points, surface.flat))
    print(f'Wrote {args.out} and {args.out.with_suffix(".csv")}')


def _chains_to_move(path: Path, space: str) -> dict[str, list[torch.Tensor]]:
    if space == 'merged':
        return {}
    chains = factors_in(path)
    if not chains:
        raise ExpandError(f'{path} has no factors: draw it with --space merged')
    return chains


def _fixed_batches(cfg: Config, preprocessor: torch.nn.Module, count: int, seed: int) -> list[object]:
    if not cfg.get('train_dataloader'):
        raise ExpandError('the config has no train_dataloader to take batches from')
    with private_randomness(seed):
        loader = Runner.build_dataloader(cfg.train_dataloader, seed=seed)
        return [preprocessor(batch, True) for batch in random_batches(loader, count)]
