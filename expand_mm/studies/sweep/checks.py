"""The checks on one stock model: its start, its steps and its merge."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import torch
from mmengine.logging import MessageHub
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...algebra.model import expansions
from ...algebra.paper.keys import find_chains
from ...plugin.models.expanding import merge
from ...plugin.models.wrapper import ExpandWrapper
from ...support.randomness import private_randomness
from ..analysis.probing import training_loss

TOLERANCE = 1e-3
# Rounding can tip an assigner or a sampler another way.
LOSS_TOLERANCE = 0.02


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


def back_propagate(model: nn.Module, batch: object) -> float:
    """Take a loss and its gradients, and return the loss."""
    model.train()
    MessageHub.get_current_instance().update_info_dict({'epoch': 0, 'iter': 0})  # Some heads read these.
    with private_randomness(0):
        loss = training_loss(model, model.data_preprocessor(copy.deepcopy(batch), True))
    loss.backward()
    return float(loss)


def layers_with_gradient(model: nn.Module) -> set[str]:
    """The layers whose weight has a finite gradient, not all zero."""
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


@dataclass(frozen=True)
class Plain:
    """What the expanded model is held against."""

    start: Mapping[str, Tensor]  # the state after `init_weights`
    awake: Mapping[str, Tensor]  # and after `wake`
    batch: object
    loss: float | None  # from that state; None if the model takes no step on the batch
    reached: set[str]  # the layers that the loss gives a gradient


def check(plain: Plain, model: nn.Module) -> None:
    """Compare an expanded model with the plain one: its start, its loss from the same weights, its steps, its merge."""
    _check_start(plain, model)
    model.load_state_dict(plain.awake, strict=False)
    before = {name: _weight(model, name) for name in expansions(model)}
    for name, weight in before.items():
        expected = plain.awake[f'{name}.weight']
        if not (weight - expected).abs().max() <= TOLERANCE * expected.abs().max():
            raise Mismatch(f'the chain of {name} is not the weight that it has loaded')
    if plain.loss is not None:
        _check_steps(plain, model, before)
    trained = {name: _weight(model, name) for name in before}
    merge(model)
    if not plain.start.keys() <= model.state_dict().keys() or find_chains(model.state_dict()):
        raise Mismatch('the merged keys differ from the plain ones')  # DDQ gains second names as it runs.
    for name, weight in trained.items():
        if not (_weight(model, name) - weight).abs().max() <= TOLERANCE * weight.abs().max():
            raise Mismatch(f'the merge changes {name}')


def _check_start(plain: Plain, model: nn.Module) -> None:
    """The paper's factors have a start of their own, and must leave that of all else as it was."""
    for key, value in model.state_dict().items():
        if not find_chains([key]) and not torch.equal(value, plain.start[key]):
            raise Mismatch(f'the start of {key} differs')


def _check_steps(plain: Plain, model: nn.Module, before: Mapping[str, Tensor]) -> None:
    assert plain.loss is not None
    loss = back_propagate(model, plain.batch)
    if not math.isclose(loss, plain.loss, rel_tol=LOSS_TOLERANCE):
        raise Mismatch(f'the loss is {loss:.4g}, and the plain one {plain.loss:.4g}')
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.grad.nan_to_num_(0, 0, 0)
    optimizer = torch.optim.Rprop(model.parameters(), lr=1e-5)  # It takes signs, and some gradients are tiny.
    for _ in range(2):  # The second step refits the frames.
        optimizer.step()
    for name in plain.reached & before.keys():
        if torch.equal(_weight(model, name), before[name]):
            raise Mismatch(f'a step does not move {name}')


def _weight(model: nn.Module, name: str) -> Tensor:
    return cast(Tensor, model.get_submodule(name).weight).detach().clone()
