"""Expanding and merging whole models."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

from torch import nn

from ...algebra.fitted import decay, marks
from ...algebra.model import FITTED, expansions, method_for, nonlinear_layers
from ...algebra.paper.layer import cannot_merge
from ...algebra.plan import Plan, Setting, make_plan
from ...support.errors import ExpandError
from ..settings.options import is_positive, parse_options
from . import reinit

Model = TypeVar('Model', bound=nn.Module)


def expand(
    model: Model, type: str = 'CK', r: float = 4, *, steps_per_epoch: float | None = None, **options: Any
) -> Model:
    """Expand a model's layers in place, and return it.

    The options are those of the ``expand`` config key. Bad ones raise ``ExpandError`` and leave
    the model as it was.

    ``steps_per_epoch`` is how many steps of the optimizer show each training image once. Give it to a model
    with random weights, which then gets the weight decay that a Runner would add.

    >>> from expand_mm import factors
    >>> model = expand(nn.Sequential(nn.Conv2d(3, 8, 3)), 'CK', r=4)
    >>> [tuple(factor.shape) for factor in factors(model[0])]
    [(12, 3, 2, 2), (8, 12, 2, 2), (8, 8, 1, 1)]
    >>> list(merge(model).state_dict())
    ['0.weight', '0.bias']
    """
    parsed = parse_options({'type': type, 'r': r, **options})
    if steps_per_epoch is not None and not is_positive(steps_per_epoch):
        raise ExpandError(f'steps_per_epoch must be a positive number; got {steps_per_epoch!r}')
    plan = apply_settings(model, {'': Setting('expand', parsed)})
    if steps_per_epoch:
        bound = decay.bound_for(parsed.decay_epochs, steps_per_epoch)
        for entry in plan.entries:
            if entry.expansion and FITTED.expansion_of(entry.layer):
                marks.bound_memory(entry.layer, bound)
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
