"""Arguments and config handling that several commands share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config, DictAction
from mmengine.device import get_device
from mmengine.registry import DATASETS, RUNNERS, init_default_scope
from mmengine.runner import Runner

from ..checkpoint.trained import described_by
from ..data import datasets
from ..data.checking import check_data, leaves
from ..data.depth import validate_depth
from ..data.files import IMAGE_ENDINGS, walk
from ..data.findings import Findings
from ..data.images import inspect_images
from ..errors import ExpandError
from ..settings.keys import refuse_ignored_keys, top_level_settings
from ..settings.typos import refuse_typos


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f'must be at least 1; got {text}')
    return int(text)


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


def load_config(path: str, overrides: Mapping[str, Any] | None = None) -> Config:
    try:
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(dict(overrides or {}))
    except Exception as error:  # A config is a program, and can raise anything.
        raise ExpandError(f'cannot read the config {path}: {type(error).__name__}: {error}') from error
    if 'model' not in cfg:
        raise ExpandError(f'{path} has no model')
    refuse_typos(cfg.to_dict())
    return cfg


def enter_scope(cfg: Config) -> None:
    """Make the config's names resolve, for commands that build things without a Runner."""
    if cfg.get('default_scope'):
        init_default_scope(cfg.default_scope)
    datasets.install(cfg.get('default_scope'))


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
    runner = RUNNERS.build(cfg) if 'runner_type' in cfg else Runner.from_cfg(cfg)
    if not isinstance(runner, Runner):
        refuse_ignored_keys(cfg, type(runner).__name__)
    return runner


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('checkpoint', type=Path, help='a merged file or a training checkpoint')
    parser.add_argument('--config', help='default: the one that the checkpoint holds')


def trained_config(args: argparse.Namespace) -> tuple[Config, dict[str, Any]]:
    """The checkpoint's config, and its classes and palette."""
    cfg, meta = described_by(args.checkpoint.expanduser(), load_config(args.config) if args.config else None)
    enter_scope(cfg)
    if not meta.get('classes'):
        meta = DATASETS.build({**next(leaves(cfg.test_dataloader.dataset)), 'lazy_init': True}).metainfo
    return cfg, meta


def test_pipeline(cfg: Config) -> list[Any]:
    return list(next(leaves(cfg.test_dataloader.dataset))['pipeline'])


def images_in(path: Path) -> list[Path]:
    path = path.expanduser()
    found = [path] if path.is_file() else [file for file in walk(path) if file.suffix.lower() in IMAGE_ENDINGS]
    if not found:
        raise ExpandError(f'{path} holds no images' if path.exists() else f'{path} does not exist')
    return found


def require_loadable(images: Sequence[Path], cfg: Config) -> None:
    """Refuse images that do not decode, or that have another depth than the model's."""
    findings = Findings()
    validate_depth(inspect_images(images, findings), test_pipeline(cfg), findings)
    findings.raise_faults()


def has_export_extra() -> bool:
    return bool(find_spec('onnx') and find_spec('onnxruntime'))


def require_export_extra() -> None:
    if not has_export_extra():
        raise ExpandError("ONNX models need onnx and onnxruntime: run pip install '.[export]' in expand_mm's folder")
