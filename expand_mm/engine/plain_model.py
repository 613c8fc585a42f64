"""Loading any checkpoint, strictly, into a config's original architecture."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS
from torch import Tensor

from ..checkpoint.merging import merge_state, state_of
from ..checkpoint.reading import read_checkpoint
from ..errors import ExpandError
from .config_keys import flag, plain_config
from .wrapper import hand_on


def load_plain_model(cfg: Config, checkpoint: Path) -> tuple[Any, Mapping[str, Tensor]]:
    """The plain model with the checkpoint's weights, and the state as stored. Uses up no random numbers."""
    plain = Config(plain_config(cfg))
    with torch.random.fork_rng(devices=[]):
        model = revert_sync_batchnorm(MODELS.build(hand_on(plain.model, plain.get('data_preprocessor'))))
    state = state_of(read_checkpoint(checkpoint), checkpoint)
    try:
        model.load_state_dict(merge_state(state, checkpoint)[0])
    except RuntimeError as error:
        detail = ' '.join(str(error).split())[:400]
        raise ExpandError(f'{checkpoint} does not fit the model of {cfg.filename}: {detail}') from None
    return model.to(memory_format=torch.channels_last) if flag(cfg, 'channels_last') else model, state
