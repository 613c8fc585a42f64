"""Giving a run's fitted chains their weight decay, and saying in the log which that is."""

from __future__ import annotations

import collections

from mmengine.runner import Runner
from torch import nn

from ...algebra.fitted import decay, marks
from ...algebra.loaded import has_loaded_weights
from ...algebra.model import FITTED, expansions
from ...algebra.options import DecayEpochs
from .epochs import averaged_steps, steps_per_epoch

# In the message hub, which a checkpoint holds and a resumed run gets back. Part of the file format.
FROM_SCRATCH = 'expand_mm_from_scratch'


def set_decay(runner: Runner, model: nn.Module) -> None:
    """For a run that has its first weights."""
    if not runner.iter:
        runner.message_hub.update_info(FROM_SCRATCH, not has_loaded_weights(model))
    layers_by_setting: dict[DecayEpochs, list[nn.Module]] = collections.defaultdict(list)
    for name, expansion in expansions(model, FITTED).items():
        layers_by_setting[expansion.decay_epochs].append(model.get_submodule(name))
    for setting, layers in layers_by_setting.items():
        bound, description = _choose(runner, setting)
        for layer in layers:
            marks.bound_memory(layer, bound)
        runner.logger.info(f'Weight decay of {len(layers)} expanded layers: {description}')


def _choose(runner: Runner, setting: DecayEpochs) -> tuple[decay.Bound | None, str]:
    """The bound, and the words for it."""
    if setting is None:
        return None, "the optimizer's own, since decay_epochs is None."
    from_scratch = runner.message_hub.get_info(FROM_SCRATCH)
    if setting == 'auto' and from_scratch is None:
        return None, "the optimizer's own, as in the run that this one resumes."
    if setting == 'auto' and not from_scratch:
        return (
            None,
            "the optimizer's own, since decay_epochs='auto' adds none to a run from loaded weights.",
        )
    steps = steps_per_epoch(runner)
    if steps is None:
        return None, "the optimizer's own, since the data loader does not say how long an epoch is."
    bound = decay.bound_for(setting, steps, averaged_steps(runner))
    assert bound is not None
    return bound, (
        f'a time constant of {bound.wanted:,.0f} steps at the highest rate, from the end of the warm-up; or the '
        f"optimizer's own, where that is at most {bound.tolerated:,.0f} steps. This is decay_epochs={setting!r}, "
        f'at {steps:,.1f} steps for a pass over the pixels.'
    )
