"""Expanding and merging whole models."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

from torch import Tensor, nn

from ..errors import ExpandError
from . import reinit, reuse
from .layer import Expanded, Nonlinear, expand_layer, merge_layer
from .options import parse_options
from .plan import Plan, Setting, make_plan

Model = TypeVar('Model', bound=nn.Module)


def expand(model: Model, type: str = 'CK', r: float = 4, **options: Any) -> Model:
    """Expand a model's layers in place, before its optimizer is built, and return it.

    The options are those of the ``expand`` config key. Bad ones raise ``ExpandError`` and leave
    the model as it was.

    >>> model = expand(nn.Sequential(nn.Conv2d(3, 8, 5)), 'CK', r=4)
    >>> [tuple(factor.shape) for factor in factors(model[0])]
    [(12, 3, 3, 3), (8, 12, 3, 3)]
    >>> list(merge(model).state_dict())
    ['0.weight', '0.bias']
    """
    plan = apply_settings(model, {'': Setting('expand', parse_options({'type': type, 'r': r, **options}))})
    if changed := [entry for entry in plan.entries if entry.expansion and entry.note]:  # A Runner logs the plan.
        first = changed[0]
        warnings.warn(f"{len(changed)} layers are expanded as CL, such as '{first.name}': {first.note}", stacklevel=2)
    return model


def apply_settings(model: nn.Module, settings: Mapping[str, Setting]) -> Plan:
    """Plan and expand. Every way into the plugin ends here."""
    plan = make_plan(model, settings)
    for entry in plan.entries:
        if entry.expansion is not None:
            (reinit.merge_at_start if entry.merges_at_start else expand_layer)(entry.layer, entry.expansion)
    reinit.guard_init_weights(model)
    reuse.share_within_forward(model)
    return plan


def merge(model: Model) -> Model:
    """Multiply every chain back into one layer, in place, and return the model."""
    layers = expanded_layers(model)
    for name, layer in layers.items():
        if isinstance(layer, Nonlinear):
            raise cannot_merge(name)
    for layer in layers.values():
        merge_layer(layer)
    reinit.unguard_init_weights(model)
    for module in model.modules():
        reuse.stop_sharing(module)
    return model


def factors(layer: nn.Module) -> list[Tensor]:
    """An expanded layer's trainable factors, input side first, each shaped as the chain's layer would be."""
    if not isinstance(layer, Expanded):
        raise ExpandError(f'this {layer.__class__.__name__} is not an expanded layer')
    return layer.factors()


def expanded_layers(model: nn.Module) -> dict[str, Expanded]:
    return {name: module for name, module in model.named_modules() if isinstance(module, Expanded)}


def cannot_merge(name: str) -> ExpandError:
    return ExpandError(
        f"layer '{name}' is nonlinear (act_cfg), so it equals no plain layer and cannot be merged. "
        'Load its checkpoint with load_from into the same config without act_cfg, and train on'
    )
