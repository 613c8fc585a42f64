"""What the set-up refuses, and a GPU without a toolkit. The tests install nothing."""

import os
import runpy
import subprocess
import sys
import sysconfig

import pytest
import torch
import torch.utils.cpp_extension
from runs import ROOT


def script(path, output):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\necho "{output}"\n')
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ('version', 'compiler', 'stack', 'message'),
    [
        ('3.9', 'sh', 'pip', 'needs Python 3.10 or 3.11'),
        ('3.12', 'sh', 'pip', 'is 3.12'),
        ('3.11', 'no-such-compiler', 'pip', 'finds no no-such-compiler'),
        ('3.11', 'sh', 'pipp', 'must be auto or pip'),
    ],
)
def test_refusals_come_before_anything_is_written(version, compiler, stack, message, tmp_path):
    env = dict(os.environ, PYTHON=script(tmp_path / 'python', version), CXX=compiler)
    command = [ROOT / 'tools/setup_env.sh', tmp_path / 'env', stack]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode
    assert message in done.stderr
    assert os.listdir(tmp_path) == ['python']


@pytest.mark.parametrize(('release', 'visible'), [(None, ''), ('12.4', ''), ('13.0', '0')])
def test_a_gpu_is_hidden_unless_its_toolkit_is_there(release, visible, tmp_path, monkeypatch):
    if release:
        script(tmp_path / 'bin/nvcc', f'Cuda compilation tools, release {release}, V{release}.1')
    monkeypatch.setattr(torch.utils.cpp_extension, 'CUDA_HOME', str(tmp_path))
    monkeypatch.setattr(torch.version, 'cuda', '13.0')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(sysconfig, 'get_path', lambda _: str(tmp_path))
    runpy.run_path(str(ROOT / 'tools/hide_gpus.py'), run_name='__main__')
    code = f'import os, site; site.addsitedir({str(tmp_path)!r}); print(os.environ["CUDA_VISIBLE_DEVICES"])'
    env = dict(os.environ, CUDA_VISIBLE_DEVICES='0')
    assert subprocess.check_output([sys.executable, '-c', code], env=env, text=True).strip() == visible
