"""Read a config's annotations, and report what is wrong with them. `train` does this first."""

from __future__ import annotations

import argparse

from ..data.checking import check_data
from .common import add_config_arguments as add_arguments
from .common import enter_scope, load_config

__all__ = ['add_arguments', 'run']


def run(args: argparse.Namespace) -> None:
    cfg = load_config(args.config, args.cfg_options)
    enter_scope(cfg)
    print(*check_data(cfg, ['train', 'val', 'test']), 'Nothing found that would make a result wrong.', sep='\n')
