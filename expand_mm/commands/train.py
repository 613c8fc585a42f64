"""Train an mmdet or mmseg config, expanded if it has an `expand` key."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import sys
from pathlib import Path

from mmengine.runner import Runner

from ..data.datasets import enter_scope
from ..plugin.engine.hook import write_final_model
from ..plugin.engine.interruption import Interrupted, saving_on_ctrl_c
from ..plugin.engine.work_dir import latest_checkpoint
from ..plugin.settings.length import set_epochs
from ..support.errors import ExpandError
from ..support.files import claim
from .arguments import positive_int
from .common import add_config_arguments, add_runner_arguments, build_runner, check_first, runner_config
from .console import BriefRunner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_runner_arguments(parser)
    parser.add_argument('--epochs', type=positive_int, help='train for so long; the whole schedule stretches with it')
    parser.add_argument('--verbose', action='store_true', help="print MMEngine's whole log in place of a progress bar")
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
    if not args.skip_check:
        check_first(cfg, ['train', 'val'])
    if args.epochs:
        enter_scope(cfg)
        set_epochs(cfg, args.epochs, ranks=int(os.environ.get('WORLD_SIZE', os.environ.get('SLURM_NTASKS', '1'))))
    # Before the Runner writes its config there. Under a launcher, the Runner claims the folder for its first rank.
    with claim(Path(cfg.work_dir)) if args.launcher == 'none' else contextlib.nullcontext():
        source = latest_checkpoint(cfg.work_dir) if args.resume == 'auto' else args.resume
        if source:  # With nothing to go on from, the run starts as its config says, load_from included.
            cfg.resume = True
            cfg.load_from = source
        runner = build_runner(cfg, Runner if args.verbose or args.launcher != 'none' else BriefRunner)
        if isinstance(runner, Runner):
            _train(runner, args.words)
        else:
            runner.train()


def _train(runner: Runner, words: list[str]) -> None:
    write_final_model(runner)
    try:
        with saving_on_ctrl_c(runner):
            runner.train()
    except Interrupted as stop:
        command = shlex.join(['expand-mm', *words, *([] if words[-1] == '--resume' else ['--resume'])])
        print(f'Saved {stop.checkpoint}. To go on: {command}', file=sys.stderr)
        raise
