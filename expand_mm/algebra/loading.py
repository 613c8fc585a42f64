"""The one rule by which a state dict's factors enter a layer, whether that is plain or expanded.

It sits on torch's conv and linear layers, so it serves ``load_state_dict`` and every loader that walks a model itself.
A state dict without factors loads into a plain layer as it always does.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import nn

from .exact import exact_product
from .factorize import factorize
from .keys import LINEAR, NONLINEAR, find_chains, is_nonlinear
from .layer import Expanded, cannot_merge, expansion_of


def _load(layer: Any, state: dict[str, Any], prefix: str, *args: Any) -> None:
    """A layer with factors takes those of its own shapes as they are. All else goes through the product."""
    stored = any(f'{prefix}{name}0' in state for name in (LINEAR, NONLINEAR))
    keys = find_chains(key for key in state if key.startswith(prefix))[prefix] if stored else []
    factors, own = [state.pop(key) for key in keys], layer.factors() if isinstance(layer, Expanded) else []
    if [factor.shape for factor in factors] != [factor.shape for factor in own]:
        expansion = expansion_of(layer)
        if keys and is_nonlinear(keys[0]) and not (expansion and expansion.fitted):  # That is a nonlinear start.
            raise cannot_merge(prefix.removesuffix('.'))
        if factors:
            state[prefix + 'weight'], factors = exact_product(factors), []
        weight = state.get(prefix + 'weight')
        if own and weight is not None and weight.shape != layer.expansion.chain.weight_shape:
            args[-1].append(f'size mismatch for {prefix}weight: the checkpoint has {tuple(weight.shape)}.')
        elif own and weight is not None:
            factors = [torch.empty_like(factor) for factor in own]
            factorize(weight, factors, layer.expansion.chain, layer.expansion.name)
    if own:
        state.pop(prefix + 'weight', None)
        state.update((prefix + name, factor) for name, factor in zip(layer.factor_names, factors))
    nn.Module._load_from_state_dict(layer, state, prefix, *args)


@functools.cache
def install() -> None:
    for kind in (nn.Conv2d, nn.Linear):
        kind._load_from_state_dict = _load  # type: ignore[method-assign]
