"""A step of setup_env.sh: keep this environment on the CPU if mmcv's CUDA ops cannot be compiled.

mmcv compiles them whenever torch sees a GPU, and without them a detector fails on one.
"""

from __future__ import annotations

import shutil
import subprocess
import sysconfig
from pathlib import Path

import torch
from torch.utils.cpp_extension import CUDA_HOME


def has_toolkit(major: str) -> bool:
    nvcc = shutil.which('nvcc', path=f'{CUDA_HOME}/bin') if CUDA_HOME else None
    return nvcc is not None and f'release {major}.' in subprocess.check_output([nvcc, '--version'], text=True)


def main() -> None:
    if torch.version.cuda and torch.cuda.is_available() and not has_toolkit(major := torch.version.cuda.split('.')[0]):
        line = "import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''\n"
        Path(sysconfig.get_path('purelib'), 'expand_mm_cpu_only.pth').write_text(line)
        print(f'There is a GPU but no CUDA {major} toolkit, so this environment will use the CPU alone.')
        print('To use the GPU, install that toolkit, delete the environment and set it up again.')


if __name__ == '__main__':
    main()
