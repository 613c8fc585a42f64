"""Opening a config file."""

from __future__ import annotations

from collections.abc import Mapping

from mmengine.config import Config

from ...support.errors import ExpandError
from .typos import refuse_typos


def load_config(path: str, overrides: Mapping[str, object] | None = None) -> Config:
    try:
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(dict(overrides or {}))
    except Exception as error:  # A config is a program, and can raise anything.
        raise ExpandError(f'cannot read the config {path}: {type(error).__name__}: {error}') from error
    if 'model' not in cfg:
        raise ExpandError(f'{path} has no model')
    refuse_typos(cfg.to_dict())
    return cfg
