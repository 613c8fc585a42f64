"""The checks on one stock model: its start, its steps and its merge."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from mmengine.logging import MessageHub
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..algebra.compose import compose
from ..algebra.model import expansions, factors
from ..analysis.probing import private_randomness, training_loss
from ..models.expanding import merge
from ..models.wrapper import ExpandWrapper

TOLERANCE = 1e-3


class Mismatch(Exception):
    """The expanded model differs from the plain one."""


def build(config: Mapping[str, Any], setting: Mapping[str, Any] | None = None) -> Any:
    """Build and initialise as a Runner with a fixed seed would."""
    with private_randomness(0):
        model = (
            MODELS.build(copy.deepcopy(config)) if setting is None else ExpandWrapper(copy.deepcopy(config), setting)
        )
        for module in model.modules():
            if type(module).__name__ == 'TridentConv':  # mmdet leaves it unset without pretrained weights.
                nn.init.kaiming_normal_(module.weight)
        model.init_weights()
    return model


def layers_with_gradient(model: Any, batch: Any) -> set[str]:
    """Take a loss step, and name the layers whose weight got a finite gradient, not all zero."""
    model.train()
    MessageHub.get_current_instance().update_info_dict({'epoch': 0, 'iter': 0})  # Some heads read these.
    with private_randomness(0):
        training_loss(model, model.data_preprocessor(copy.deepcopy(batch), True)).backward()
    named = model.named_parameters(remove_duplicate=False)
    gradients = {key.removesuffix('.weight'): parameter.grad for key, parameter in named}
    return {name for name, each in gradients.items() if each is not None and 0 < each.norm(torch.inf) < torch.inf}


def wake(model: nn.Module) -> None:
    """Move parameters that start at zero, which would hide the layers before them from the checks."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():
                parameter.copy_(torch.randn(parameter.shape, generator=generator) * 0.01)


def check(plain: nn.Module, start: Mapping[str, Tensor], model: nn.Module, reached: set[str]) -> None:
    """Compare an expanded model with the plain one's start, step it on the plain one's gradients, and merge it."""
    for key, value in model.state_dict().items():
        if not torch.equal(value, start[key]):
            raise Mismatch(f'the start of {key} differs')
    model.load_state_dict(plain.state_dict(), strict=False)  # DDQ gives some modules a second name as it runs.
    for key, parameter in model.named_parameters():
        gradient = plain.get_parameter(key).grad
        parameter.grad = None if gradient is None else gradient.nan_to_num(0, 0, 0)
    optimizer = torch.optim.Rprop(model.parameters(), lr=1e-5)  # It takes signs, and some gradients are tiny.
    for _ in range(2):  # The second step refits the frames.
        optimizer.step()
    for name in expansions(model):
        layer: Any = model.get_submodule(name)
        if name in reached and torch.equal(layer.weight, plain.get_parameter(f'{name}.weight')):
            raise Mismatch(f'a step does not move {name}')
        if not (compose(factors(layer)) - layer.weight).abs().max() <= TOLERANCE * layer.weight.abs().max():
            raise Mismatch(f'the chain of {name} is not its weight')
    if list(merge(model).state_dict()) != list(start):
        raise Mismatch('the merged keys differ from the plain ones')
