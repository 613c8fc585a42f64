"""How long the commands take, each in a new process, on a small and a large model."""

from __future__ import annotations

import json
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.registry import init_default_scope

from expand_mm.commands.cityscapes_labels import write_train_ids
from expand_mm.data import scenes
from expand_mm.plugin.checkpoint import training
from expand_mm.stock import our_config
from expand_mm.studies.sweep.checks import build
from expand_mm.studies.sweep.stock_models import small_model_config
from expand_mm.support.tables import format_table

from .arms import RETINANET

MODELS = {'bccd/resnet': our_config('bccd/resnet.py'), 'RetinaNet-R50': RETINANET}


def seconds(*arguments: object, cwd: Path | None = None) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, '-m', 'expand_mm', *map(str, arguments)], cwd=cwd, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    logging.disable(logging.WARNING)
    rows = [('--help', '', seconds('--help'))]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        init_default_scope('mmdet')
        for label, path in MODELS.items():
            rows.append(('plan', label, seconds('plan', path, '--cfg-options', 'expand.r=4')))
            model = build(small_model_config(Config.fromfile(path)), {'type': 'CK'})
            checkpoint = {'state_dict': model.state_dict(), 'meta': {}, 'message_hub': {'log_scalars': {}}}
            training.complete(checkpoint, model, None)
            torch.save(checkpoint, folder / 'in.pth')
            rows.append(('merge', label, seconds('merge', folder / 'in.pth', folder / 'out.pth', '--force')))
        scenes.write_cityscapes(folder / 'scenes/cityscapes', train=8, val=2)
        write_train_ids(folder / 'scenes/cityscapes')
        for width in (8, 64):
            sizes = (
                f'model.{key}={width}'
                for key in ('backbone.base_channels', 'decode_head.in_channels', 'decode_head.channels')
            )
            options = ['--jobs', 1, '--work-dir', width, '--cfg-options', 'train_cfg.max_iters=2', *sizes]
            whole = seconds('compare', our_config('demo/segmentor.py'), *options, cwd=folder)
            steps = [json.loads(path.read_text())['seconds'] for path in folder.glob(f'{width}/runs/*/train.json')]
            rows.append(
                ('compare, less the steps, for each run', f'U-Net {width} wide', (whole - sum(steps)) / len(steps))
            )
    print(
        format_table(
            [('command', 'model', 'seconds'), *((command, model, f'{took:.1f}') for command, model, took in rows)]
        )
    )


if __name__ == '__main__':
    main()
