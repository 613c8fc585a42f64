"""Loading any checkpoint, strictly, into a config's original architecture."""

from __future__ import annotations

from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.model import BaseModel, revert_sync_batchnorm
from mmengine.registry import MODELS

from ...support.errors import ExpandError
from ..checkpoint.reading import read_checkpoint
from ..checkpoint.weights import merge_state, state_of
from ..settings.keys import plain_config
from .layout import lay_out
from .wrapper import hand_on


def build_plain_model(cfg: Config) -> BaseModel:
    """The config's original architecture, for one process. It uses up none of the run's random numbers."""
    plain = Config(plain_config(cfg))
    with torch.random.fork_rng(devices=[]):
        return revert_sync_batchnorm(MODELS.build(hand_on(plain.model, plain.get('data_preprocessor'))))


def load_plain_model(cfg: Config, checkpoint: Path) -> BaseModel:
    model = build_plain_model(cfg)
    state = state_of(read_checkpoint(checkpoint), checkpoint)
    try:
        model.load_state_dict(merge_state(state, checkpoint)[0])
    except RuntimeError as error:
        detail = ' '.join(str(error).split())[:400]
        raise ExpandError(f'{checkpoint} does not fit the model of {cfg.filename}: {detail}') from None
    lay_out(model, cfg)
    return model
