"""Write one ONNX file that takes an image and gives the final boxes or mask, and check it on real images."""

from __future__ import annotations

import argparse
import contextlib
import io
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.registry import DATASETS
from torch.utils.flop_counter import FlopCounterMode

from ..comparison.metrics import choose_metrics, in_points
from ..data.loading import read_rgb
from ..errors import ExpandError
from ..files import atomic
from ..metrics.class_scores import without_prefix
from ..models.plain import load_plain_model
from ..tables import format_table
from .common import (
    add_model_arguments,
    build_runner,
    images_in,
    require_export_extra,
    require_loadable,
    test_pipeline,
    trained_config,
)

PARITY_IMAGES, CALIBRATION_IMAGES, TIMED_RUNS = 8, 100, 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument('target', type=Path, metavar='OUT.onnx')
    parser.add_argument('--int8', action='store_true', help='quantise the convs, and score val before and after')
    parser.add_argument('--images', type=Path, help="check and calibrate on these, and leave the config's data alone")
    parser.add_argument('--force', action='store_true', help='replace the output if it exists')


def run(args: argparse.Namespace) -> None:
    target = args.target.expanduser()
    if target.suffix.lower() != '.onnx':
        raise ExpandError(f'{target}: name the output like model.onnx')
    if target.exists() and not args.force:
        raise ExpandError(f'{target} exists; pass --force to replace it')
    require_export_extra()
    import onnx

    from ..export import graph, int8, parity, runtime

    cfg, meta = trained_config(args)
    cfg.channels_last = False
    model, pipeline = load_plain_model(cfg, args.checkpoint.expanduser())[0].eval(), test_pipeline(cfg)
    whole = graph.graph_of(model, pipeline)
    scored = 'val' if cfg.get('val_dataloader') else 'test'
    paths = _images(cfg, args.images, scored, PARITY_IMAGES)
    deep = whole.prepare.window is not None
    image = read_rgb(paths[0], deep)
    exported = {'FP32': graph.to_onnx(whole, torch.from_numpy(image))}
    verdict = parity.check_parity(whole, runtime.Session(exported['FP32'].SerializeToString()), pipeline, paths)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in ['FP32', 'INT8'][: 1 + args.int8]:
            path = Path(folder, f'{name}.onnx')
            if name == 'INT8':
                calibration = _images(cfg, args.images, 'train', CALIBRATION_IMAGES)
                int8.quantise(Path(folder, 'FP32.onnx'), path, calibration, deep)
                exported[name] = onnx.load(path)
            graph.describe(exported[name], meta['classes'], deep)
            path.write_bytes(content := exported[name].SerializeToString())
            row = {'model': name, 'file size': f'{len(content) / 1e6:.2f} MB'}
            row['latency'] = f'{1000 * _latency(runtime.Session(content), image):.1f} ms'
            if args.int8 and not args.images:
                cfg.work_dir = folder
                row.update(_score(runtime.onnx_config(cfg, path), scored))
            rows.append(row)
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic(target) as partial:
        partial.write_bytes(content)
    inputs = whole.prepare(torch.from_numpy(image))[0]
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(inputs, mode='tensor')
    print(f'\nWrote {target} ({name}). Parity in FP32: {verdict}.')
    size = f'{sum(parameter.numel() for parameter in model.parameters()):,} parameters'
    print(f'{size}, {counter.get_total_flops() / 1e9:.3g} GFLOPs at {inputs.shape[3]}x{inputs.shape[2]}')
    print(f'Latency is for a {image.shape[1]}x{image.shape[0]} image on the CPU. Threads: {torch.get_num_threads()}.\n')
    print(format_table([list(rows[0]), *(list(row.values()) for row in rows)]))


def _images(cfg: Config, given: Path | None, split: str, count: int) -> list[str]:
    if given:
        paths = images_in(given)
        chosen = random.Random(0).sample(paths, min(count, len(paths)))
        require_loadable(chosen, cfg)
        return list(map(str, chosen))
    try:
        dataset = DATASETS.build(cfg[f'{split}_dataloader']['dataset'])
    except (ExpandError, OSError, KeyError, AssertionError) as error:
        raise ExpandError(
            f"export needs real images: pass --images. The config's {split} data fails:\n{error}"
        ) from None
    indices = random.Random(0).sample(range(len(dataset)), min(count, len(dataset)))
    return [dataset.get_data_info(index)['img_path'] for index in indices]


def _latency(session: Any, image: Any) -> float:
    seconds = []
    for _ in range(TIMED_RUNS):
        start = time.perf_counter()
        session(image)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _score(cfg: Config, split: str) -> dict[str, str]:
    cfg.update(launcher='none', log_level='ERROR', experiment_name=f'export_{time.time_ns()}')
    cfg.pop('visualizer', None)  # MMEngine keeps one of each name, and nothing is drawn.
    cfg.default_hooks = {}
    with contextlib.redirect_stdout(io.StringIO()):
        scores = in_points(getattr(build_runner(cfg), split)())
    return {f'{split} {without_prefix(key)}': f'{scores[key]:.1f}' for key in choose_metrics(scores, None)}
