"""Print which layers a config expands and skips, and the parameter counts. Loads no data."""

from __future__ import annotations

import argparse

from mmengine.config import ConfigDict
from mmengine.registry import MODELS

from ..algebra.plan import make_plan
from ..data.datasets import enter_scope
from ..plugin.settings.keys import plain_config, split_model_config, top_level_settings
from ..plugin.settings.reading import load_config
from ..support.errors import ExpandError
from .common import add_config_arguments as add_arguments

__all__ = ['add_arguments', 'run']


def run(args: argparse.Namespace) -> None:
    cfg = load_config(args.config, args.cfg_options)
    enter_scope(cfg)
    settings = {**top_level_settings(cfg), **split_model_config(cfg.model)[1]}
    if not any(setting.options for setting in settings.values()):
        raise ExpandError(f"{args.config} has no expand key. Add expand = dict(type='CK', r=4)")
    try:
        model = MODELS.build(ConfigDict(plain_config(cfg)['model']))
    except Exception as error:
        raise ExpandError(f'cannot build the model of {args.config}: {type(error).__name__}: {error}') from error
    print(make_plan(model, settings).table())
