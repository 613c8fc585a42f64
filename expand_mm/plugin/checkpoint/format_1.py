"""Resuming from format version 1, in which the default's factors were Parameters, as the paper's still are.

The weights and their EMA need no step here: the loading rule multiplies factors wherever a layer has none.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.optim import Optimizer

from ...algebra.model import FITTED, expansions
from ...algebra.paper.keys import find_chains
from ...support.errors import ExpandError


def migrated_layers(saved: Mapping[str, str], model: nn.Module) -> dict[str, str]:
    """The saved settings in today's terms. Fitted chains take in more layers, and CK more kernels."""
    layers = dict(saved)
    if any(setting.endswith('init=preserve') for setting in saved.values()):
        for name, expansion in expansions(model, FITTED).items():
            same_rate = saved.get(name, expansion.setting).split()[1:] == expansion.setting.split()[1:]
            if same_rate:
                layers[name] = expansion.setting
    return layers


def migrate_optimizers(checkpoint: dict[str, Any], model: nn.Module, optimizers: Mapping[str, Optimizer]) -> int:
    """Fit the saved optimizers and schedulers to a model that has weights for factors, and count those weights.

    The name of a run's only optimizer is ``''``.
    """
    fitted = {f'{name}.'.lstrip('.'): name for name in expansions(model, FITTED)}
    chains = find_chains(checkpoint['state_dict'])
    counts = {model.get_submodule(fitted[prefix]).weight: len(chains[prefix]) for prefix in chains.keys() & fitted}
    if not counts or 'optimizer' not in checkpoint:
        return len(counts)
    for name, optimizer in optimizers.items():
        saved = checkpoint['optimizer']
        schedulers = checkpoint.get('param_schedulers', {})
        if name:
            saved = saved[name]
            schedulers = schedulers.get(name, [])
        _migrate(saved, schedulers, optimizer, counts)
    return len(counts)


def _migrate(saved: dict[str, Any], schedulers: Any, optimizer: Optimizer, counts: Mapping[Any, int]) -> None:
    """The factors stood where their weight does now. Their moments mean nothing to a fitted chain, and start anew."""
    old = [(number, index) for number, group in enumerate(saved['param_groups']) for index in group['params']]
    widths = [counts.get(parameter, 1) for group in optimizer.param_groups for parameter in group['params']]
    if sum(widths) != len(old):
        raise ExpandError("cannot resume: the checkpoint's optimizer holds other parameters than the config's")
    places = iter(old[start] for start in itertools.accumulate([0, *widths[:-1]]))
    groups: list[dict[str, Any]] = []
    state = {}
    sources = []
    for group in optimizer.param_groups:
        own = [next(places) for _ in group['params']]
        sources.append(own[0][0] if own else len(groups))
        groups.append({**saved['param_groups'][sources[-1]], 'params': [index for _, index in own]})
        for parameter, (_, index) in zip(group['params'], own):
            if kept := optimizer.state.get(parameter) if parameter in counts else saved['state'].get(index):
                state[index] = kept
    count = len(saved['param_groups'])
    saved.update(state=state, param_groups=groups)
    for scheduler in schedulers:
        for key, values in scheduler.items():
            # A list has one value for each group, and with several groups one more for MMEngine's base rate.
            if isinstance(values, list) and len(values) == count + (count > 1) and key != 'milestones':
                scheduler[key] = [values[number] for number in sources] + values[count:] * (len(groups) > 1)
