"""The checks on one stock model: its start, its gradients, its steps and its merge."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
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

WEIGHT_TOLERANCE = 1e-5
OUTPUT_TOLERANCE = 1e-3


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
    """Take a loss step, and name the layers in which each weight or factor got a finite gradient, not all zero."""
    model.train()
    MessageHub.get_current_instance().update_info_dict({'epoch': 0, 'iter': 0})  # Some heads read these.
    with private_randomness(0):
        training_loss(model, model.data_preprocessor(copy.deepcopy(batch), True)).backward()
    reached = set()
    for name, layer in model.named_modules():
        gradients = [p.grad for key, p in layer.named_parameters(recurse=False) if key.startswith('weight')]
        if gradients and all(g is not None and 0 < g.norm(torch.inf) < torch.inf for g in gradients):
            reached.add(name)
    return reached


def wake(model: nn.Module) -> None:
    """Move parameters that start at zero, which would hide the layers before them from the checks."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():
                parameter.copy_(torch.randn(parameter.shape, generator=generator) * 0.01)


def check_start(plain: Mapping[str, Tensor], model: nn.Module) -> None:
    for key, expected in plain.items():
        owner, _, name = key.rpartition('.')
        _require_close(getattr(model.get_submodule(owner), name), expected, WEIGHT_TOLERANCE, f'the start of {key}')


def check_gradients(model: nn.Module, batch: Any, reached_in_plain: set[str]) -> None:
    missed = reached_in_plain - layers_with_gradient(model, batch)
    if missed:
        raise Mismatch(f'no gradient reaches a factor of {min(missed)}')


def check_step(model: nn.Module, reached: set[str]) -> None:
    """Steps on the gradients at hand must move each layer that has one, and leave it the product of its chain."""
    layers = {name: model.get_submodule(name) for name in expansions(model)}
    before = {name: layer.weight.detach().clone() for name, layer in layers.items()}
    optimizer = torch.optim.Rprop(model.parameters(), lr=1e-5)  # It takes signs, and some gradients are tiny.
    for _ in range(2):  # The second step refits the frames.
        optimizer.step()
    for name, layer in layers.items():
        if name in reached and torch.equal(layer.weight, before[name]):
            raise Mismatch(f'a step does not move {name}')
        _require_close(compose(factors(layer)), layer.weight.detach(), OUTPUT_TOLERANCE, f'the chain of {name}')


def check_merge(plain: nn.Module, model: Any, batch: Any) -> None:
    """The merged weights must do in the plain model what they did in the expanded one."""
    buffers = [buffer.clone() for buffer in model.buffers()]
    expected = _outputs(model, batch)
    for buffer, before in zip(model.buffers(), buffers):  # Some losses keep running counts.
        buffer.copy_(before)
    state = merge(model).state_dict()
    if list(state) != list(plain.state_dict()):
        raise Mismatch('the merged keys differ from the plain ones')
    plain.load_state_dict(state)
    for index, (ours, theirs) in enumerate(zip(_outputs(plain, batch), expected, strict=True)):
        _require_close(ours, theirs, OUTPUT_TOLERANCE, f'output {index} after the merge')


@torch.no_grad()
def _outputs(model: Any, batch: Any) -> list[Tensor]:
    """The features and every loss. Batch statistics of two images would blow rounding errors up, so they are off."""
    if batch is None:
        return []
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
    with private_randomness(0):
        data = model.data_preprocessor(copy.deepcopy(batch), True)
        outputs: list[Tensor] = []
        parts = [part for name, part in model.named_children() if name in ('backbone', 'neck')]
        hooks = [part.register_forward_hook(lambda _, __, out: outputs.extend(_tensors(out))) for part in parts]
        outputs.extend(_tensors(model._run_forward(data, mode='loss')))
    for hook in hooks:
        hook.remove()
    return outputs


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value.clone()
    elif isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


def _require_close(ours: Tensor, theirs: Tensor, tolerance: float, what: str) -> None:
    if not torch.equal(ours, theirs):
        error = (ours.detach().float() - theirs).abs().max() / theirs.float().abs().max()
        if not error <= tolerance:
            raise Mismatch(f'{what} is off by {error:.1e}')
