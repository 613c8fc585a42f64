"""Making every torch optimizer move the main factors of the expanded weights that it holds.

``step`` is wrapped, as torch's step hooks would not do: they do not run after an exception, they would show other
hooks the main factors, and ``torch.compile`` removes them in torch 2.1. Other optimizers step as ever.
"""

from __future__ import annotations

import collections
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ..paper.layer import refuse_replaced_weights
from ..schemes import Chain
from . import marks
from .arithmetic import exactly
from .chains import Chains
from .saved import KEY

_built: weakref.WeakKeyDictionary[Optimizer, tuple[Any, list[Chains]]] = weakref.WeakKeyDictionary()
_stepping: set[int] = set()  # the weights of the steps in progress, which a parent class's `step` must leave alone


def parameters_of(optimizer: Any) -> list[Tensor]:
    return [parameter for group in getattr(optimizer, 'param_groups', ()) for parameter in group['params']]


def chains_of(optimizer: Any) -> list[Chains]:
    """The optimizer's chains, built anew from its state whenever that was loaded or its weights have changed."""
    if hasattr(optimizer, 'consolidate_state_dict'):  # Sharded: an inner optimizer moves this rank's share.
        return []
    parameters = parameters_of(optimizer)
    refuse_replaced_weights(parameters)
    inner = {p for value in vars(optimizer).values() if isinstance(value, Optimizer) for p in parameters_of(value)}
    chain_of = marks.marked([p for p in parameters if id(p) not in _stepping and p not in inner])
    if not chain_of:
        return []
    signature = [(id(weight), weight.stride(), weight.device, weight.dtype) for weight in chain_of]
    known, built = _built.get(optimizer, (None, []))
    if signature != known or _was_loaded(optimizer, built):
        built = _build(optimizer, chain_of)
        _built[optimizer] = signature, built
    return built


def _was_loaded(optimizer: Optimizer, built: list[Chains]) -> bool:
    """Whether the optimizer's state no longer holds the entries that a step has put there."""
    for chains in built:
        for weight, entry in chains.entries.items():
            if 'step' in entry and optimizer.state.get(weight, {}).get(KEY) is not entry:
                return True
    return False


def _build(optimizer: Optimizer, chain_of: dict[Tensor, Chain]) -> list[Chains]:
    places: dict[tuple[torch.device, torch.dtype], dict[Tensor, Chain]] = collections.defaultdict(dict)
    for weight, chain in chain_of.items():
        places[weight.device, weight.dtype][weight] = chain
    built = []
    for (device, _), part in places.items():
        with exactly(device):
            built.append(Chains(optimizer, part))
    return built


@torch._disable_dynamo
def step_chains(step: Callable[..., Any], optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands around every optimizer's ``step``."""
    built = chains_of(optimizer)
    if not built:
        return step(optimizer, *args, **kwargs)
    closure: Any = kwargs.get('closure', args[0] if args else None)
    weights = {id(weight) for chains in built for weight in chains.weights}
    evaluations = 0
    finished = False

    def show(learn: bool) -> None:
        for chains in built:
            with exactly(chains.gains.device):
                chains.show(optimizer, learn)

    def hide(whole_step: bool) -> None:
        for chains in built:
            with exactly(chains.gains.device):
                chains.hide(optimizer, whole_step)

    def evaluate() -> Any:
        """The model needs its weights to run."""
        nonlocal evaluations
        hide(whole_step=False)
        loss = closure()
        evaluations += 1
        show(learn=evaluations == 1)
        return loss

    if callable(closure) and 'closure' in kwargs:
        kwargs['closure'] = evaluate
    elif callable(closure):
        args = (evaluate, *args[1:])
    # Optimizers set their own state up when they find it empty.
    held = {w for chains in built for w in chains.entries if optimizer.state.get(w, {}).pop(KEY, None)}
    try:
        _stepping.update(weights)
        show(learn=not callable(closure))
        result = step(optimizer, *args, **kwargs)
        finished = True
        # Only now, since Adam cannot load a weight's state that lacks its own entries.
        held.update(weight for chains in built for weight in chains.entries if weight.grad is not None)
        return result
    finally:
        _stepping.difference_update(weights)
        hide(whole_step=finished and evaluations <= 1)
        for chains in built:
            for weight, entry in chains.entries.items():
                if weight in held:
                    entry['step'] = chains.step
                    entry['base_rate'] = chains.base_rate
                    optimizer.state[weight][KEY] = entry
