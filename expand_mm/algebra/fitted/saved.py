"""A chain as an optimizer's state holds it, in ``optimizer.state[weight]['expand_mm']``.

That key and the names below are part of the file format.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypedDict, cast

from torch import Tensor
from torch.optim import Optimizer

from ..schemes import Chain
from . import rule
from .frames import Frames, working_dtype

KEY = 'expand_mm'


class Entry(TypedDict):
    step: int  # the optimizer's steps so far
    base_rate: float  # the highest rate in force so far, momentum included
    main: Tensor
    input_frame: Tensor
    input_covariance: Tensor
    samples: Tensor  # how many gradients the covariance has seen
    reference: Tensor  # this and the rest are the fields of `rule.Pace`
    latest: Tensor
    mean: Tensor
    peak: Tensor
    steps: Tensor
    response: Tensor


def entry_for(optimizer: Optimizer, weight: Tensor, chain: Chain) -> Entry:
    """The weight's saved chain, or else a new one."""
    entry = optimizer.state.get(weight, {}).get(KEY)
    if entry is None:
        return _start(weight, chain)
    if 'output_frame' in entry:
        return _from_format_2(entry, weight, chain)
    return entry


def _start(weight: Tensor, chain: Chain) -> Entry:
    frames = Frames.identity(chain, weight)
    values = weight.to(working_dtype(weight))
    zero = values.new_zeros(())
    return Entry(
        step=0,
        base_rate=0.0,
        main=frames.solve(values[None])[0],
        input_frame=frames.inputs[0],
        input_covariance=frames.inputs[0],
        samples=zero,
        reference=rule.reference_norm(values),
        latest=zero,
        mean=zero,
        peak=zero,
        steps=zero,
        response=zero + 1,
    )


def _from_format_2(old: Mapping[str, Any], weight: Tensor, chain: Chain) -> Entry:
    """Format 2 kept a running output frame too. Solving for the main factor without it is just a refit."""
    values = weight.to(working_dtype(weight))
    frames = Frames(chain, old['input_frame'][None].to(values))
    kept = {name: old[name] for name in Entry.__annotations__ if name in old}
    new = {'main': frames.solve(values[None])[0], 'latest': old['mean']}
    return cast(Entry, kept | new)


def load_state_dict(original: Callable[..., None], optimizer: Optimizer, state_dict: Mapping[str, Any]) -> None:
    """torch rounds all of a weight's state to the weight's type. Put the chains back as they were saved."""
    original(optimizer, state_dict)
    for saved_group, group in zip(state_dict.get('param_groups', ()), optimizer.param_groups):
        for index, weight in zip(saved_group['params'], group['params']):
            if KEY in optimizer.state.get(weight, ()) and weight.dtype != working_dtype(weight):
                optimizer.state[weight][KEY] = dict(state_dict['state'][index][KEY])
