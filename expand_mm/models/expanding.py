"""Expanding and merging whole models."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

from torch import nn

from ..algebra.model import expansions, method_for, nonlinear_layers
from ..algebra.paper.layer import cannot_merge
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
    if changed := [entry for entry in plan.entries if entry.falls_back]:  # A Runner logs the plan.
        first = changed[0]
        warnings.warn(f"{len(changed)} layers are expanded as CL, such as '{first.name}': {first.note}", stacklevel=2)
    return model


def apply_settings(model: nn.Module, settings: Mapping[str, Setting]) -> Plan:
    """Plan and expand. Every way into the plugin ends here."""
    plan = make_plan(model, settings)
    for entry in plan.entries:
        if entry.expansion is None:
            continue
        if entry.merges_at_start:
            reinit.merge_at_start(entry.layer, entry.expansion)
        else:
            method_for(entry.expansion).expand(entry.layer, entry.expansion)
    reinit.guard_init_weights(model)
    return plan


def merge(model: Model) -> Model:
    """Make every expanded layer a plain one, in place, and return the model."""
    if nonlinear := nonlinear_layers(model):
        raise cannot_merge(nonlinear[0])
    for name, expansion in expansions(model).items():
        method_for(expansion).merge(model.get_submodule(name))
    reinit.unguard_init_weights(model)
    return model
