"""Small real configs, and ways to run them."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from mmengine.config import Config
from mmengine.runner import Runner

from expand_mm.cli import main
from expand_mm.plugin.checkpoint.reading import read_checkpoint
from expand_mm.plugin.settings.text import config_text
from expand_mm.plugin.settings.values import encode

ROOT = Path(__file__).resolve().parents[1]
CK = dict(type='CK', r=4)
EMA = [dict(type='EMAHook', momentum=0.3, update_buffers=True)]
_names = itertools.count()


def config(task, data, **overrides):
    """The demo's ``'detector'`` or ``'segmentor'``: plain, seeded, and a few steps long. ``a__b`` means ``a.b``."""
    cfg = Config.fromfile(ROOT / 'configs' / 'demo' / f'{task}.py').to_dict()
    del cfg['expand']
    for loader in ('train_dataloader', 'val_dataloader', 'test_dataloader'):
        cfg[loader]['dataset']['data_root'] = str(data / ('VOCdevkit' if task == 'detector' else 'cityscapes'))
    cfg.update(randomness=dict(seed=1), param_scheduler=None, log_level='INFO')
    cfg['default_hooks']['checkpoint'].update(interval=1 if task == 'detector' else 2, max_keep_ckpts=-1)
    cfg['train_cfg'].update(dict(max_epochs=1) if task == 'detector' else dict(max_iters=4))
    cfg['custom_imports'] = dict(imports=['expand_mm'])  # The tests write these configs out, without their base.
    cfg['visualizer']['name'] = f'visualizer{next(_names)}'  # MMEngine keeps one of each name for the process.
    cfg = Config(cfg, format_python_code=False)
    cfg.merge_from_dict({key.replace('__', '.'): value for key, value in overrides.items()})
    return cfg


def runner(cfg, work_dir):
    cfg.work_dir, cfg.experiment_name = str(work_dir), f'run{next(_names)}'  # Loggers are kept by name.
    return Runner.from_cfg(cfg)


def train(cfg, work_dir):
    built = runner(cfg, work_dir)
    built.train()
    return built


def started(cfg, work_dir):
    """The model as it is just before the first step."""
    built = runner(cfg, work_dir)
    built._init_model_weights()
    built.load_or_resume()
    return built.model


def weights(path):
    return dict(read_checkpoint(Path(path))['state_dict'])


def write(cfg, path):
    path.write_text(config_text(encode(cfg.to_dict())), encoding='utf-8')
    return path


def cli(*arguments):
    main([str(argument) for argument in arguments])


def python(*arguments, without=(), cwd=ROOT, check=True):
    """Run a script in a new process, in which the modules in ``without`` cannot be imported."""
    hide = f'sys.modules.update(dict.fromkeys({list(without)}))'
    start = ['-c', f'import runpy, sys; {hide}; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name="__main__")']
    command = [sys.executable, *(start if without else []), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env={**os.environ, 'PYTHONPATH': str(ROOT)}, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout[-2000:] + done.stderr[-4000:]
    return done


def scores_in(work_dir):
    """What a test script found."""
    scores = json.loads(next(Path(work_dir).glob('*/*.json')).read_text())
    return {name: value for name, value in scores.items() if 'time' not in name}
