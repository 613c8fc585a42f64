"""Write a page on how good a model is and where it fails, and its scores as JSON."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from mmengine.config import Config

from ..data.datasets import enter_scope
from ..deploy.predictors.checkpoint_predictor import CheckpointPredictor
from ..deploy.predictors.loading import is_onnx, load
from ..deploy.predictors.trained import Trained
from ..deploy.scoring.labelled import Labelled
from ..plugin.settings.reading import load_config
from ..support.files import write_text
from .arguments import add_device_argument, refuse_existing
from .common import add_check_argument, add_config_arguments, check_first

PAGE = 'report.html'
SCORES = 'scores.json'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument('model', type=Path, help='a merged file, a training checkpoint or an ONNX model')
    parser.add_argument('--out', type=Path, required=True, help=f'the folder for {PAGE} and {SCORES}')
    parser.add_argument('--split', choices=['val', 'test'], default='val', help='the split to score (default: val)')
    add_device_argument(parser)
    add_check_argument(parser)
    parser.add_argument('--force', action='store_true', help='replace an earlier report')


def run(args: argparse.Namespace) -> None:
    from ..review import content, page

    out = args.out.expanduser()
    refuse_existing([out / PAGE, out / SCORES], args.force)
    cfg = load_config(args.config, args.cfg_options)
    enter_scope(cfg)
    if not args.skip_check:
        check_first(cfg, [args.split])
    predictor = load(args.model, args.device) if is_onnx(args.model) else _checkpoint(args, cfg)
    labelled = Labelled.of_config(cfg, args.split, predictor.facts.has_masks)
    report = content.report_on(predictor, labelled, is_val=args.split == 'val')
    out.mkdir(parents=True, exist_ok=True)
    write_text(out / PAGE, page.render(report, f'{args.model.name} on {len(labelled.paths)} {args.split} images'))
    scores = {'split': args.split, **report.scores, 'classes': report.class_scores}
    write_text(out / SCORES, json.dumps(scores, indent=2, ensure_ascii=False) + '\n')
    print(', '.join(f'{name} {value:g}' for name, value in report.scores.items()))
    print(f'Wrote {args.out / PAGE} and {SCORES}')


def _checkpoint(args: argparse.Namespace, cfg: Config) -> CheckpointPredictor:
    return CheckpointPredictor(Trained.of_config(args.model.expanduser(), cfg), args.device)
