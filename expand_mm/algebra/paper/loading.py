"""The one rule by which a state dict's factors enter a layer, whether that is plain or expanded.

It sits on torch's conv and linear layers, so it serves ``load_state_dict`` and every loader that walks a model itself.
A state dict without factors loads into a plain layer as it always does.
"""

from __future__ import annotations

from typing import cast

import torch
from torch import Tensor, nn

from ..fitted import marks
from .exact import exact_product
from .factorize import factorize
from .keys import LINEAR, NONLINEAR, find_chains, is_nonlinear
from .layer import Expanded, cannot_merge


def take_factors(layer: nn.Module, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
    """Rewrite the layer's entries in ``state`` to those that it has, before torch loads them.

    A layer with factors takes those of its own shapes as they are. All else goes through the product.
    """
    keys = _factor_keys(state, prefix)
    stored = [state.pop(key) for key in keys]
    own = layer.factors() if isinstance(layer, Expanded) else []
    if [factor.shape for factor in stored] != [factor.shape for factor in own]:
        is_nonlinear_start = marks.expansion_of(layer) is not None
        if keys and is_nonlinear(keys[0]) and not is_nonlinear_start:
            raise cannot_merge(prefix.removesuffix('.'))
        if stored:
            state[prefix + 'weight'] = exact_product(stored)
        stored = []
    if isinstance(layer, Expanded):
        weight = state.pop(prefix + 'weight', None)
        if not stored and weight is not None:
            error_messages = cast(list[str], rest[-1])
            stored = _factors_for(layer, weight, prefix, error_messages)
        state.update((prefix + name, factor) for name, factor in zip(layer.factor_names, stored))


def _factor_keys(state: dict[str, Tensor], prefix: str) -> list[str]:
    if not any(f'{prefix}{name}0' in state for name in (LINEAR, NONLINEAR)):
        return []
    return find_chains(key for key in state if key.startswith(prefix))[prefix]


def _factors_for(layer: Expanded, weight: Tensor, prefix: str, error_messages: list[str]) -> list[Tensor]:
    if weight.shape != layer.expansion.chain.weight_shape:
        error_messages.append(f'size mismatch for {prefix}weight: the checkpoint has {tuple(weight.shape)}.')
        return []
    factors = [torch.empty_like(factor) for factor in layer.factors()]
    factorize(weight, factors, layer.expansion.chain, layer.expansion.name)
    return factors
