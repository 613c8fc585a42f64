"""Write a checkpoint's weights for the original architecture, with its plain config. Needs no config and no data.

Under the default method the weights are copied. Under init='paper' the factors are multiplied.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from ..plugin.checkpoint.merging import merge_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('source', type=Path, help='a training checkpoint or a bare state dict')
    parser.add_argument('target', type=Path, help='the merged .pth file; the plain config goes beside it as .py')
    parser.add_argument('--force', action='store_true', help='replace the outputs if they exist')


def run(args: argparse.Namespace) -> None:
    print(merge_file(args.source.expanduser(), args.target.expanduser(), args.force))
