"""Read a config's annotations, and report what is wrong with them. `train` does this first."""

from __future__ import annotations

import argparse

from ..data import ceiling
from ..data.checking import check_data
from ..data.datasets import enter_scope
from ..plugin.settings.reading import load_config
from .common import add_config_arguments as add_arguments

__all__ = ['add_arguments', 'run']


def run(args: argparse.Namespace) -> None:
    cfg = load_config(args.config, args.cfg_options)
    enter_scope(cfg)
    print(*check_data(cfg, ['train', 'val', 'test']), sep='\n')
    scored = next((split for split in ('val', 'test') if cfg.get(f'{split}_dataloader')), None)
    if scored and (line := ceiling.of_config(cfg, scored)):
        print(line)
    print('Nothing found that would make a result wrong.')
