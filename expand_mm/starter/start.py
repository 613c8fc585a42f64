"""The weights that a run starts from. ``init`` stores them beside the config, so training never downloads."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor

from ..plugin.checkpoint.reading import read_checkpoint
from ..support.errors import ExpandError
from ..support.extras import require
from ..support.quiet import quiet
from .storing import WEIGHTS

# The learning rate of a pretrained backbone. At the rate of the new layers, it would soon forget.
BACKBONE_RATE = 4e-4


class Start:
    """Random weights. The subclasses have better ones."""

    description = 'random weights'

    def write(self, settings: Mapping[str, Any], folder: Path) -> None:
        """Store the weights for the model in ``settings``."""

    def applied(self, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
        """The settings, changed to start from what ``write`` has stored."""
        return settings


class Pretrained(Start):
    """An ImageNet backbone, from the Hugging Face Hub or from a file."""

    def __init__(self, name: str, file: Path | None) -> None:
        require('pretrained')
        self.description = f'the backbone {file or f"timm/{name}"}, trained on ImageNet'
        self.file = file
        self.name = name
        self.state = _read(file) if file else _download(name)

    def write(self, settings: Mapping[str, Any], folder: Path) -> None:
        backbone = MODELS.build(settings['model']['backbone'])
        try:
            missing, _ = backbone.features.model.load_state_dict(self.state, strict=False)  # It has no classifier.
        except RuntimeError:
            missing = ['weights of the right shape']
        if missing:
            raise ExpandError(f"{self.file} does not hold timm's {self.name}: it lacks {missing[0]}")
        torch.save(backbone.state_dict(), folder / WEIGHTS)

    def applied(self, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
        settings = copy.deepcopy(settings)
        settings['model']['backbone']['init_cfg'] = {'type': 'Pretrained', 'checkpoint': str(folder / WEIGHTS)}
        slow_backbone(settings['optim_wrapper'])
        return settings


def slow_backbone(optim_wrapper: dict[str, Any]) -> None:
    share = round(BACKBONE_RATE / optim_wrapper['optimizer']['lr'], 4)
    optim_wrapper['paramwise_cfg']['custom_keys'] = {'backbone': {'lr_mult': share}}


def _download(name: str) -> Mapping[str, Tensor]:
    """The Hub's client shows the progress, and keeps the file for the next time."""
    import timm

    try:
        with quiet():  # It reports each attempt.
            return timm.create_model(name, pretrained=True).state_dict()
    except Exception as error:  # The client has an error for each way in which a network can fail.
        raise ExpandError(
            f'cannot download timm/{name} from the Hugging Face Hub ({type(error).__name__}). '
            'Pass its model.safetensors as --weights FILE, or start from random weights with --scratch'
        ) from None


def _read(file: Path) -> Mapping[str, Tensor]:
    if file.suffix != '.safetensors':
        content = read_checkpoint(file)
        return content.get('state_dict', content)
    import safetensors.torch

    try:
        return safetensors.torch.load(file.read_bytes())
    except safetensors.SafetensorError as error:
        raise ExpandError(f'{file} is cut short or damaged ({error})') from None
