"""Loading any checkpoint, strictly, into a config's original architecture."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS
from torch import Tensor

from ..algebra.keys import find_chains
from ..checkpoint.reading import read_checkpoint
from ..checkpoint.stored_chains import factors_of, stored_in
from ..checkpoint.weights import merge_state, state_of
from ..errors import ExpandError
from ..settings.keys import plain_config
from .layout import lay_out
from .wrapper import hand_on


def load_plain_model(cfg: Config, checkpoint: Path) -> tuple[Any, dict[str, list[Tensor]]]:
    """The plain model with the checkpoint's weights, and each chain by its weight's key. Uses up no random numbers."""
    plain = Config(plain_config(cfg))
    with torch.random.fork_rng(devices=[]):
        model = revert_sync_batchnorm(MODELS.build(hand_on(plain.model, plain.get('data_preprocessor'))))
    content = read_checkpoint(checkpoint)
    state = state_of(content, checkpoint)
    chains = {f'{prefix}weight': [state[key] for key in keys] for prefix, keys in find_chains(state).items()}
    chains.update((f'{name}.weight', factors_of(name, entry)) for name, entry in stored_in(content).items())
    try:
        model.load_state_dict(merge_state(state, checkpoint)[0])
    except RuntimeError as error:
        detail = ' '.join(str(error).split())[:400]
        raise ExpandError(f'{checkpoint} does not fit the model of {cfg.filename}: {detail}') from None
    lay_out(model, cfg)
    return model, chains
