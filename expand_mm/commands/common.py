"""How the commands that take a config read it, check its data and build its Runner."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import torch
from mmengine.config import Config, DictAction
from mmengine.device import get_device
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ..data.checking import check_data
from ..data.datasets import enter_scope
from ..plugin.engine.device import DEVICES, choose_device
from ..plugin.settings.keys import import_plugin, refuse_ignored_keys, top_level_settings
from ..plugin.settings.reading import load_config


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', help='a Python, YAML or JSON config')
    parser.add_argument(
        '--cfg-options', nargs='+', action=DictAction, metavar='KEY=VALUE', help='overrides, such as expand.r=8'
    )


def add_check_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--skip-check', action='store_true', help='do not check the annotations first')


def add_runner_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--work-dir', help="where logs and models go (default: work_dirs/ and the config's name)")
    parser.add_argument('--device', choices=DEVICES, help='where to run (default: a GPU, if there is one)')
    add_check_argument(parser)
    parser.add_argument(
        '--launcher',
        choices=['none', 'pytorch', 'slurm', 'mpi'],
        default='none',
        help='what has started the ranks of a distributed run',
    )
    parser.add_argument(
        '--local_rank', '--local-rank', type=int, default=0, help="this process's rank, which older launchers pass"
    )


def check_first(cfg: Config, splits: list[str]) -> None:
    """Check the data once, however many ranks there are, and after the settings, which are quicker to refuse."""
    if os.environ.get('RANK', os.environ.get('SLURM_PROCID', '0')) == '0':
        enter_scope(cfg)
        top_level_settings(cfg)
        print(*check_data(cfg, splits), sep='\n', flush=True)


def runner_config(args: argparse.Namespace) -> Config:
    cfg = load_config(args.config, args.cfg_options)
    if args.device:
        choose_device(args.device)
    cfg.launcher = args.launcher
    cfg.work_dir = args.work_dir or cfg.get('work_dir') or str(Path('work_dirs', Path(args.config).stem))
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    return cfg


def build_runner(cfg: Config, kind: type[Runner] = Runner) -> Runner:
    """``kind`` is for a config that names no runner of its own."""
    if cfg.get('launcher') == 'pytorch' and get_device() == 'cpu':  # MMEngine's own start-up calls CUDA.
        torch.distributed.init_process_group('gloo')
        cfg.model_wrapper_cfg = cfg.get('model_wrapper_cfg') or {
            'broadcast_buffers': False,
            'find_unused_parameters': cfg.get('find_unused_parameters', False),
        }
        cfg.model_wrapper_cfg.device_ids = None
    import_plugin(cfg)  # A command's Runner uses the plugin, whatever keys its config has.
    runner = RUNNERS.build(cfg) if 'runner_type' in cfg else kind.from_cfg(cfg)
    if not isinstance(runner, Runner):
        refuse_ignored_keys(cfg, type(runner).__name__)
    return runner
