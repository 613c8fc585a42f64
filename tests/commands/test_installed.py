"""The demo, from a wheel and outside the checkout, and the environment script's guards."""

import os
import shutil
import subprocess
import sys

from runs import ROOT, python


def test_demo_runs_from_a_wheel_and_learns(tmp_path):
    source = tmp_path / 'source'
    for folder in ('expand_mm', 'configs'):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns('__pycache__'))
    for name in ('pyproject.toml', 'setup.py', 'README.md'):
        shutil.copy(ROOT / name, source)
    python(
        '-m', 'pip', 'install', '--no-deps', '--no-build-isolation', '--no-index', '--target', tmp_path / 'site', source
    )
    shutil.rmtree(source)
    env = {**os.environ, 'PYTHONPATH': str(tmp_path / 'site')}
    printed = subprocess.check_output(
        [sys.executable, tmp_path / 'site/bin/expand-mm', 'demo'], cwd=tmp_path, env=env, text=True
    )
    rows = [line.split('|')[1:-1] for line in printed.splitlines() if line.startswith(('| detector', '| segmentor'))]
    assert [row[3].strip() for row in rows] == ['mAP', 'mIoU']
    assert all(float(figure) > 50 for row in rows for figure in row[4:])
    assert (tmp_path / 'site/expand_mm/configs/_base_/unet.py').exists()
    for model in ('detector', 'segmentor'):
        assert len(list(tmp_path.glob(f'work_dirs/demo/*/{model}/model.onnx'))) == 1
        assert list(next(tmp_path.glob(f'work_dirs/demo/*/{model}/pictures')).rglob('*.[jp][pn]g'))


def test_set_up_never_takes_a_broken_or_foreign_folder_for_its_own(tmp_path):
    failing = tmp_path / 'micromamba'
    failing.write_text('#!/bin/sh\nmkdir -p "$5/bin"; echo tried; exit 1\n')
    failing.chmod(0o755)

    def set_up(folder):
        env = {**os.environ, 'PATH': f'{tmp_path}:{os.environ["PATH"]}'}
        return subprocess.run([ROOT / 'tools/setup_env.sh', folder], env=env, capture_output=True, text=True)

    for _ in range(2):
        done = set_up(tmp_path / 'interrupted')
        assert done.returncode
        assert 'tried' in done.stdout
    (tmp_path / 'mine/bin').mkdir(parents=True)
    assert 'did not make it' in set_up(tmp_path / 'mine').stderr
    assert (tmp_path / 'mine/bin').exists()
