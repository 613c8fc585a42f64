"""Expanding and merging whole models."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

from torch import nn

from ..algebra import marks
from ..algebra.layer import Expanded, Nonlinear, cannot_merge, expand_layer, merge_layer
from ..algebra.plan import Plan, Setting, make_plan
from ..settings.options import parse_options
from . import reinit

Model = TypeVar('Model', bound=nn.Module)


def expand(model: Model, type: str = 'CK', r: float = 4, **options: Any) -> Model:
    """Expand a model's layers in place, and return it.

    The options are those of the ``expand`` config key. Bad ones raise ``ExpandError`` and leave
    the model as it was.

    >>> from expand_mm import factors
    >>> model = expand(nn.Sequential(nn.Conv2d(3, 8, 3)), 'CK', r=4)
    >>> [tuple(factor.shape) for factor in factors(model[0])]
    [(12, 3, 2, 2), (8, 12, 2, 2), (8, 8, 1, 1)]
    >>> list(merge(model).state_dict())
    ['0.weight', '0.bias']
    """
    plan = apply_settings(model, {'': Setting('expand', parse_options({'type': type, 'r': r, **options}))})
    if changed := [entry for entry in plan.entries if entry.note.startswith('CK')]:  # A Runner logs the plan.
        first = changed[0]
        warnings.warn(f"{len(changed)} layers are expanded as CL, such as '{first.name}': {first.note}", stacklevel=2)
    return model


def apply_settings(model: nn.Module, settings: Mapping[str, Setting]) -> Plan:
    """Plan and expand. Every way into the plugin ends here."""
    plan = make_plan(model, settings)
    for entry in plan.entries:
        if entry.expansion is not None:
            apply = marks.mark if entry.expansion.fitted else expand_layer
            (reinit.merge_at_start if entry.merges_at_start else apply)(entry.layer, entry.expansion)
    reinit.guard_init_weights(model)
    return plan


def merge(model: Model) -> Model:
    """Make every expanded layer a plain one, in place, and return the model."""
    for name, layer in model.named_modules():
        if isinstance(layer, Nonlinear):
            raise cannot_merge(name)
    for layer in model.modules():
        (merge_layer if isinstance(layer, Expanded) else marks.unmark)(layer)
    reinit.unguard_init_weights(model)
    return model
