"""Train a detector and a U-Net expanded on synthetic scenes, merge, score with the stock scripts, and export."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from ..data import scenes
from ..plugin.checkpoint.merging import merge_file
from ..stock import installed_libraries, our_config, stock_path
from ..studies.comparison.metrics import in_points
from ..support import extras
from ..support.errors import ExpandError
from ..support.tables import format_table
from .cityscapes_labels import write_train_ids

# The config, the headline metric and the prefix of the metrics' names.
MODELS = {'mmdet': ('detector', 'mAP', 'pascal_voc/'), 'mmseg': ('segmentor', 'mIoU', '')}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/demo'), help='each run makes a folder in it')


def run(args: argparse.Namespace) -> None:
    libraries = installed_libraries()
    folder = args.work_dir.resolve() / time.strftime('%Y%m%d_%H%M%S')
    print(f'Writing synthetic scenes, logs and models in {folder}', flush=True)
    scenes.write_voc(folder / 'scenes/VOCdevkit', train=200, test=24)
    scenes.write_cityscapes(folder / 'scenes/cityscapes', train=64, val=16)
    write_train_ids(folder / 'scenes/cityscapes')
    threads = max(1, torch.get_num_threads() // len(libraries))
    with ThreadPoolExecutor() as pool:
        rows = list(pool.map(lambda library: _demonstrate(library, folder, threads), libraries))
    header = ['model', 'layers expanded', 'size merged', 'metric', 'score', 'recall', 'precision']
    print(f'\nOn synthetic data, by the stock test scripts:\n\n{format_table([header, *rows])}\n')
    for library in libraries:
        work_dir = folder / MODELS[library][0]
        print(
            f'Pictures: {work_dir / "pictures"}', *(f'ONNX model: {path}' for path in work_dir.glob('*.onnx')), sep='\n'
        )


def _demonstrate(library: str, folder: Path, threads: int) -> list[str]:
    name, metric, prefix = MODELS[library]
    work_dir = folder / name
    merged = work_dir / 'merged.pth'
    scored = work_dir / 'test'

    def call(step: str, *arguments: object) -> None:
        print(f'{name}: {step}', flush=True)
        log = folder / f'{name}_{step}.log'
        paths = [str(Path(__file__).resolve().parents[2]), *filter(None, [os.environ.get('PYTHONPATH')])]
        env = {**os.environ, 'OMP_NUM_THREADS': str(threads), 'PYTHONPATH': os.pathsep.join(paths)}
        with open(log, 'w') as output:
            command = [sys.executable, *map(str, arguments)]
            if subprocess.run(command, cwd=folder, env=env, stdout=output, stderr=output).returncode:
                raise ExpandError(f'{step} of the {name} failed; see {log}')

    config = our_config(f'demo/{name}.py')
    call('training', '-m', 'expand_mm', 'train', config, '--work-dir', work_dir, '--cfg-options', 'randomness.seed=0')
    report = merge_file(Path((work_dir / 'last_checkpoint').read_text()), merged)
    script = stock_path(library, 'tools/test.py')
    call('testing', script, report.config, merged, '--work-dir', scored, '--show-dir', work_dir / 'pictures')
    if extras.has('export'):
        call('export', '-m', 'expand_mm', 'export', merged, work_dir / 'model.onnx')
    scores = in_points(json.loads(next(scored.glob('*/*.json')).read_text()))
    figures = [f'{scores[prefix + key]:.1f}' for key in (metric, 'mRecall', 'mPrecision')]
    return [name, str(report.layers), f'{report.values_after:,}', metric, *figures]
