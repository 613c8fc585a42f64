"""Evaluate a merged or unmerged checkpoint, or an exported ONNX model, with the plain or the expanded config."""

from __future__ import annotations

import argparse
from pathlib import Path

from mmengine.config import Config
from mmengine.evaluator import BaseMetric

from ..data.checking import pipeline_of
from ..data.class_names import require_same_classes
from ..data.loading import window_of
from ..deploy.predictors.loading import is_onnx
from ..plugin.engine.load_check import RequireFit
from ..plugin.engine.pictures import Pictures
from ..support.configs import values_under
from ..support.errors import ExpandError
from ..support.extras import require
from .common import add_config_arguments, add_runner_arguments, build_runner, check_first, runner_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument('checkpoint', help='a merged file, a training checkpoint or an ONNX model')
    add_runner_arguments(parser)
    parser.add_argument('--out', help='save the predictions: a .pkl file for mmdet, a folder of masks for mmseg')
    parser.add_argument('--show', action='store_true', help='show the predictions in a window')
    parser.add_argument('--show-dir', type=Path, help='save pictures of the predictions there')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds that --show gives each picture')
    parser.add_argument('--tta', action='store_true', help="use the config's tta_model and tta_pipeline")


def run(args: argparse.Namespace) -> None:
    cfg = runner_config(args)
    if not args.skip_check:
        check_first(cfg, ['test'])
    cfg.load_from = args.checkpoint
    cfg.resume = False
    segments = any(values_under(cfg.model, 'decode_head'))
    exported = is_onnx(args.checkpoint)
    if exported:
        if args.tta:
            raise ExpandError('--tta needs a PyTorch checkpoint')
        require('runtime')
        from ..deploy.export.under_runner import onnx_config

        cfg = onnx_config(cfg, args.checkpoint)
    if args.tta:
        _augment(cfg)
    if args.out and not segments and not args.out.endswith(('.pkl', '.pickle')):
        raise ExpandError(f'--out must end in .pkl for a detector; got {args.out}')
    runner = build_runner(cfg)
    if exported:
        classes = list(map(str, runner.test_dataloader.dataset.metainfo['classes']))
        require_same_classes(runner.model.predictor.classes, classes)
    if args.show or args.show_dir:
        runner.register_hook(Pictures(args.show_dir, args.show, args.wait_time, window_of(pipeline_of(cfg))))
    runner.register_hook(RequireFit(args.checkpoint), 'LOWEST')
    if args.out:
        runner.test_evaluator.metrics.append(_writer(args.out, segments, runner.test_evaluator.dataset_meta))
    runner.test()


def _writer(out: str, segments: bool, dataset_meta: dict) -> BaseMetric:
    if segments:
        from mmseg.evaluation import IoUMetric

        writer = IoUMetric(output_dir=out, format_only=True)
    else:
        from mmdet.evaluation import DumpDetResults

        writer = DumpDetResults(out_file_path=out)
    writer.dataset_meta = dataset_meta
    return writer


def _augment(cfg: Config) -> None:
    if 'tta_model' not in cfg or 'tta_pipeline' not in cfg:
        raise ExpandError('--tta needs tta_model and tta_pipeline in the config')
    cfg.model = {**cfg.tta_model, 'module': cfg.model}
    dataset = cfg.test_dataloader.dataset
    while 'dataset' in dataset:
        dataset = dataset.dataset
    dataset.pipeline = cfg.tta_pipeline
