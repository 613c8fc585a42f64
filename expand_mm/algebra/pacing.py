"""Per-factor learning rates under ``init='preserve'``, for whatever torch optimizer the user built.

At one shared rate, a chain moves its product several times as far as the plain layer would move,
and decays it once per factor. No scaling of the factors avoids that, and it spoils a tuned recipe.
So for the length of each ``step()``, the factors sit in parameter groups of their own. Schedulers,
logs and checkpoints see only the user's groups, and optimizers that hold no factor are not touched.
"""

from __future__ import annotations

import functools
import math
import warnings
import weakref
from typing import Any, NamedTuple

import torch
from torch import optim
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .frames import MAIN, frames_for
from .schemes import Chain

# A frame's learning rate over its group's, before dividing by the root of its fan-in.
FRAME_RATE = 0.01

ADAPTIVE = (optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam, optim.RMSprop, optim.Adagrad)

layers: weakref.WeakSet[Any] = weakref.WeakSet()
_own_groups: weakref.WeakKeyDictionary[optim.Optimizer, list[dict[str, Any]]] = weakref.WeakKeyDictionary()


class Pace(NamedTuple):
    """A factor's learning rate over its group's, and whether it takes the weight's decay."""

    rate: float
    decays: bool


@functools.cache
def paces(chain: Chain, adaptive: bool) -> list[Pace]:
    """The main factor steps and decays as the plain weight would. The frames follow slowly and never decay."""
    frames = frames_for(chain)
    assert frames is not None
    rates = [FRAME_RATE / math.sqrt(math.prod(shape[1:])) for shape in chain.shapes]
    rates[MAIN] = 1.0
    if adaptive:  # Every entry moves by about the learning rate, so more entries make a longer step.
        cores = frames.factors[MAIN].shape[:2].numel() * chain.widths[0] * chain.widths[-1]
        rates[MAIN] = math.sqrt(cores / (chain.widths[MAIN] * chain.widths[MAIN + 1])) / frames.adaptive_gain
    return [Pace(rate, index == MAIN) for index, rate in enumerate(rates)]


def register(layer: Any) -> None:
    layers.add(layer)
    _install_hooks()


@functools.cache
def _install_hooks() -> None:
    if torch.__version__ < '2.6':
        _outlive_dynamo()
    register_optimizer_step_pre_hook(_split_groups)
    register_optimizer_step_post_hook(_restore_groups)


def _outlive_dynamo() -> None:
    """In torch 2.1, the first ``torch.compile`` strips all optimizers of their hooks. Do that now, and undo it."""
    from torch._dynamo.eval_frame import TorchPatcher

    TorchPatcher.patch()  # runs once per process
    probe, fired = optim.SGD([torch.zeros(1)], lr=0), []
    probe.register_step_pre_hook(lambda *_: fired.append(True))
    probe.step()
    for kind in () if fired else vars(optim).values():
        if isinstance(kind, type) and optim.Optimizer in kind.__mro__[1:]:
            stripped: Any = kind
            stripped.step = optim.Optimizer.profile_hook_step(stripped.step)  # keeps the mark against a second wrapping


@torch._disable_dynamo
def _split_groups(optimizer: optim.Optimizer, *_: Any) -> None:
    _restore_groups(optimizer)  # in case a step raised, or a subclass calls its parent's step
    adaptive = isinstance(optimizer, ADAPTIVE)
    pace_of = {
        id(factor): pace
        for layer in list(layers)
        for factor, pace in zip(layer.factors(), paces(layer.expansion.chain, adaptive))
    }
    if not any(id(parameter) in pace_of for group in optimizer.param_groups for parameter in group['params']):
        return
    if not adaptive and not isinstance(optimizer, optim.SGD):
        if not isinstance(getattr(optimizer, 'optim', None), optim.Optimizer):  # ZeRO's inner optimizer is paced
            warnings.warn(
                f'expand_mm cannot set per-factor learning rates in {type(optimizer).__name__}, so expanded layers '
                "take larger steps than plain ones. Tune the learning rate again, or use torch's SGD or Adam family",
                stacklevel=2,
            )
        return
    split = []
    for group in optimizer.param_groups:
        by_pace: dict[Pace | None, list[torch.Tensor]] = {}
        for parameter in group['params']:
            by_pace.setdefault(pace_of.get(id(parameter)), []).append(parameter)
        decoupled = isinstance(optimizer, optim.AdamW) or group.get('decoupled_weight_decay', False)
        for pace, parameters in by_pace.items():
            part = {**group, 'params': parameters}
            if pace is not None:
                part['lr'] = group['lr'] * pace.rate
                # Decoupled decay shrinks by lr * weight_decay, which must stay what it was.
                part['weight_decay'] = group['weight_decay'] * pace.decays / (pace.rate if decoupled else 1)
            split.append(part)
    _own_groups[optimizer] = optimizer.param_groups
    optimizer.param_groups = split


@torch._disable_dynamo
def _restore_groups(optimizer: optim.Optimizer, *_: Any) -> None:
    if optimizer in _own_groups:
        optimizer.param_groups = _own_groups.pop(optimizer)
