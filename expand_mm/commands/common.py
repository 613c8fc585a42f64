"""Arguments and config handling that several commands share."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from mmengine.config import Config, DictAction
from mmengine.device import get_device
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ..data.checking import check_data
from ..data.datasets import enter_scope
from ..data.depth import validate_depth
from ..data.files import IMAGE_ENDINGS, walk
from ..data.findings import Findings
from ..data.images import inspect_images
from ..data.loading import loading_steps
from ..errors import ExpandError
from ..settings.keys import import_plugin, refuse_ignored_keys, top_level_settings
from ..settings.reading import load_config
from ..window import Window


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f'must be at least 1; got {text}')
    return int(text)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f'must be above 0; got {text}')
    return float(text)


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', help='a Python, YAML or JSON config')
    parser.add_argument(
        '--cfg-options', nargs='+', action=DictAction, metavar='KEY=VALUE', help='overrides, such as expand.r=8'
    )


def add_check_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--skip-check', action='store_true', help='do not check the annotations first')


def add_runner_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--work-dir', help="where logs and models go (default: work_dirs/ and the config's name)")
    add_check_argument(parser)
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    parser.add_argument('--local_rank', '--local-rank', type=int, default=0, help='set by older launchers')


def check_first(cfg: Config, splits: list[str]) -> None:
    """Check the data once, however many ranks there are, and after the settings, which are quicker to refuse."""
    if os.environ.get('RANK', os.environ.get('SLURM_PROCID', '0')) == '0':
        enter_scope(cfg)
        top_level_settings(cfg)
        print(*check_data(cfg, splits), sep='\n', flush=True)


def runner_config(args: argparse.Namespace) -> Config:
    cfg = load_config(args.config, args.cfg_options)
    cfg.launcher = args.launcher
    cfg.work_dir = args.work_dir or cfg.get('work_dir') or str(Path('work_dirs', Path(args.config).stem))
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    return cfg


def build_runner(cfg: Config) -> Runner:
    if cfg.get('launcher') == 'pytorch' and get_device() == 'cpu':  # MMEngine's own start-up calls CUDA.
        torch.distributed.init_process_group('gloo')
        cfg.model_wrapper_cfg = cfg.get('model_wrapper_cfg') or {
            'broadcast_buffers': False,
            'find_unused_parameters': cfg.get('find_unused_parameters', False),
        }
        cfg.model_wrapper_cfg.device_ids = None
    import_plugin(cfg)  # A command's Runner uses the plugin, whatever keys its config has.
    runner = RUNNERS.build(cfg) if 'runner_type' in cfg else Runner.from_cfg(cfg)
    if not isinstance(runner, Runner):
        refuse_ignored_keys(cfg, type(runner).__name__)
    return runner


def add_model_arguments(parser: argparse.ArgumentParser, kinds: str) -> None:
    parser.add_argument('model', type=Path, help=kinds)
    parser.add_argument('--config', help='default: the one that a checkpoint holds')


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--device', default='cpu', help='such as cuda or cuda:1 (default: cpu)')


def refuse_existing(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise ExpandError(f'{path} exists; pass --force to replace it')


def images_in(path: Path) -> list[Path]:
    path = path.expanduser()
    found = [path] if path.is_file() else [file for file in walk(path) if file.suffix.lower() in IMAGE_ENDINGS]
    if not found:
        raise ExpandError(f'{path} holds no images' if path.exists() else f'{path} does not exist')
    return found


def require_loadable(images: Sequence[Path], window: Window | None) -> None:
    """Refuse images that do not decode, or that have another depth than the model's."""
    findings = Findings()
    validate_depth(inspect_images(images, findings), loading_steps(window, sixteen_bits=True), findings)
    findings.raise_faults()
