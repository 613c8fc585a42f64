"""Train an mmdet or mmseg config, expanded if it has an `expand` key."""

from __future__ import annotations

import argparse

from ..errors import ExpandError
from .common import add_config_arguments, add_runner_arguments, build_runner, runner_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_runner_arguments(parser)
    parser.add_argument('--amp', action='store_true', help='train in mixed precision; needs a GPU')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate to the batch size')
    parser.add_argument(
        '--resume', nargs='?', const='auto', metavar='CKPT', help="go on from CKPT, or the work directory's latest"
    )


def run(args: argparse.Namespace) -> None:
    cfg = runner_config(args)
    if args.amp:
        cfg.optim_wrapper.type = 'AmpOptimWrapper'
        cfg.optim_wrapper.setdefault('loss_scale', 'dynamic')
    if args.auto_scale_lr:
        if 'base_batch_size' not in (cfg.get('auto_scale_lr') or {}):
            raise ExpandError('--auto-scale-lr needs auto_scale_lr.base_batch_size in the config')
        cfg.auto_scale_lr.enable = True
    if args.resume:
        cfg.resume, cfg.load_from = True, None if args.resume == 'auto' else args.resume
    build_runner(cfg).train()
