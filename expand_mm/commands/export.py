"""Write one ONNX file that takes an image and gives the final boxes or mask, and check it on real images."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from ..deploy.export import latency
from ..deploy.export.images import Images
from ..deploy.predictors.trained import Trained
from ..support.errors import ExpandError
from ..support.extras import require
from ..support.files import atomic
from ..support.tables import format_table
from .arguments import add_model_arguments, images_in, positive_int, refuse_existing, require_loadable

if TYPE_CHECKING:
    from ..deploy.export.shipping import Export

USUAL_MAX_LOSS = 1.0
MOST_BATCH = 256
# INT8 is worth having from this many times the speed of FP32.
WORTHWHILE = 1.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, 'a merged file or a training checkpoint')
    parser.add_argument('target', type=Path, metavar='OUT.onnx', help='the file to write')
    parser.add_argument('--raw', action='store_true', help='one fixed shape, with no resizing and no NMS, for devices')
    parser.add_argument('--batch', type=positive_int, metavar='N', help='the batch size of --raw (default: 1)')
    parser.add_argument('--int8', action='store_true', help='quantise the convs, as far as --max-loss allows')
    parser.add_argument('--max-loss', type=float, metavar='POINTS', help='what --int8 may lose on val (default: 1)')
    parser.add_argument('--images', type=Path, help="check and calibrate on these, and leave the config's data alone")
    parser.add_argument('--force', action='store_true', help='replace the output if it exists')


def run(args: argparse.Namespace) -> None:
    target = args.target.expanduser()
    _check_arguments(args, target)
    require('export')
    from ..deploy.export import shipping

    trained = Trained.load(args.model.expanduser(), args.config)
    trained.model.to(memory_format=torch.contiguous_format)
    images = _images(args, trained)
    raw_batch = (args.batch or 1) if args.raw else None
    max_loss = USUAL_MAX_LOSS if args.int8 and args.max_loss is None else args.max_loss
    result = shipping.export(trained, images, raw_batch, max_loss)
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic(target) as partial:
        partial.write_bytes(result.variants[-1].content)
    print(f'Wrote {target} ({result.variants[-1].name}). Parity in FP32: {result.parity}.')
    print(*_describe(result, trained, images.for_parity[0]), sep='\n')


def _check_arguments(args: argparse.Namespace, target: Path) -> None:
    if target.suffix.lower() != '.onnx':
        raise ExpandError(f'{target}: name the output like model.onnx')
    refuse_existing([target], args.force)
    if args.batch and not args.raw:
        raise ExpandError('--batch needs --raw. The usual file takes one image of any size')
    if args.batch and args.batch > MOST_BATCH:
        raise ExpandError(f'--batch can be up to {MOST_BATCH}; got {args.batch}')
    if args.max_loss is not None and not args.int8:
        raise ExpandError('--max-loss needs --int8')
    if args.max_loss is not None and not 0 <= args.max_loss <= 100:
        raise ExpandError(f'--max-loss must be from 0 to 100 points; got {args.max_loss}')


def _images(args: argparse.Namespace, trained: Trained) -> Images:
    if not args.images:
        return Images.of_config(trained, calibrates=args.int8)
    images = Images.given(list(map(str, images_in(args.images))), calibrates=args.int8)
    require_loadable(list(map(Path, images.held_out + images.calibration)), trained.facts.window)
    return images


def _describe(result: Export, trained: Trained, path: str) -> list[str]:
    from ..deploy.export.graph import flops
    from ..deploy.predictors.onnx_predictor import usual_threads

    shipped = result.variants[-1].predictor
    image = shipped.read(path)
    count, (width, height) = flops(trained, (image.shape[1], image.shape[0]))
    parameters = sum(parameter.numel() for parameter in trained.model.parameters())
    lines = [f'{parameters:,} parameters, {count / 1e9:.3g} GFLOPs at {width}x{height}']
    if shipped.facts.score_thr is not None:
        lines.append(f'The score threshold with the best F1 on val is {shipped.score_thr}, and is in the metadata.')
    threads = usual_threads() or 'one for each core'
    lines.append(f'Latency is for a {image.shape[1]}x{image.shape[0]} image on the CPU. Threads: {threads}.')

    times = latency.milliseconds([functools.partial(each.predictor.predict, image) for each in result.variants])
    rows = [['model', 'file size', 'latency', result.score_name]]
    for variant, time in zip(result.variants, times):
        score = '' if variant.score is None else f'{variant.score:.1f}'
        rows.append([variant.name, f'{len(variant.content) / 1e6:.2f} MB', f'{time:.1f} ms', score])
    if result.quantised is None:
        return [*lines, '', format_table([row[:-1] for row in rows])]
    speed = times[0] / times[1]
    verdict = f'It is {speed:.1f} times as fast here'
    if speed < WORTHWHILE:
        verdict = f'It is no faster than {speed:.1f} times the speed of FP32 here. Time it on your device'
    lines.append(f'{result.quantised.in_int8} of {result.quantised.convs} convs are in INT8. {verdict}.')
    return [*lines, '', format_table(rows)]
