"""A checkpoint's weights as those of the plain model, each product of factors checked against its chain."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...algebra.paper.exact import error_against_chain, exact_product, largest
from ...algebra.paper.keys import find_chains, is_nonlinear
from ...algebra.paper.layer import cannot_merge
from ...support.builtin_types import to_builtin
from ...support.errors import ExpandError

# How many roundings of the stored dtype a merged layer may differ from its chain by. Float64 sums need the floor.
TOLERANCE = 64
TOLERANCE_FLOOR = 1e-10
# The buffers in which a norm layer keeps its statistics, and the values that they start from.
STATISTICS = {'running_mean': 0.0, 'running_var': 1.0}


def state_of(checkpoint: Mapping[str, Any], source: Path) -> OrderedDict[str, Tensor]:
    """A checkpoint's weights, or a bare state dict's, without the prefixes of DDP and ``torch.compile``."""
    stored = checkpoint.get('state_dict', checkpoint)
    if not isinstance(stored, Mapping) or not stored:
        raise ExpandError(f'{source} is not a checkpoint: it holds no weights')
    for key, value in stored.items():
        if not isinstance(key, str) or not isinstance(value, Tensor):
            raise ExpandError(f'{source} is not a checkpoint: its entry {key!r:.60} is not a tensor')
    state: Any = OrderedDict(stored)
    metadata = getattr(stored, '_metadata', None)
    metadata = to_builtin(metadata, otherwise=lambda _: None) if isinstance(metadata, Mapping) else {}
    while (root := next(iter(state)).partition('.')[0]) in ('module', '_orig_mod'):
        if not all(key.startswith(f'{root}.') for key in state):
            break
        state = OrderedDict((key.removeprefix(f'{root}.'), value) for key, value in state.items())
        if root in metadata:
            metadata = {key[len(root) + 1 :]: value for key, value in metadata.items() if key}
    state._metadata = OrderedDict(metadata)
    return state


def merge_state(state: OrderedDict[str, Tensor], source: Path) -> tuple[OrderedDict[str, Tensor], dict[str, float]]:
    """The plain state dict, in the plain order, and each merged layer's error against its chain."""
    chains = find_chains(state)
    starts = {keys[0]: prefix for prefix, keys in chains.items()}
    factor_keys = {key for keys in chains.values() for key in keys}
    merged: Any = OrderedDict()
    merged._metadata = getattr(state, '_metadata', OrderedDict())
    errors = {}
    for key, tensor in state.items():
        if key in starts:
            prefix = starts[key]
            name = prefix.removesuffix('.')
            with _naming(source):
                merged[prefix + 'weight'], errors[name] = _merge_chain(name, chains[prefix], state)
        elif key not in factor_keys and not is_stored_product(key, chains):
            # The copy drops a channels-last layout, and any larger storage behind a view.
            merged[key] = tensor.detach().clone(memory_format=torch.contiguous_format)
    return merged, errors


def check_plain(merged: Mapping[str, Tensor], layers: Iterable[str], source: Path) -> None:
    """The default method trains the plain weights themselves. They must all be there, and all be finite."""
    with _naming(source):
        for name in layers:
            if f'{name}.weight'.lstrip('.') not in merged:
                raise ExpandError(f"layer '{name}' is damaged: its weight is missing")
        for key, tensor in merged.items():
            layer, _, name = key.rpartition('.')
            if name in ('weight', 'bias', *STATISTICS) and tensor.numel() and tensor.is_floating_point():
                _require_finite(layer, [tensor])


def is_stored_product(key: str, chains: Mapping[str, list[str]]) -> bool:
    return key.endswith('weight') and key.removesuffix('weight') in chains


@contextmanager
def _naming(source: Path) -> Iterator[None]:
    try:
        yield
    except ExpandError as error:
        raise ExpandError(f'{source}: {error}') from None


def _merge_chain(name: str, keys: list[str], state: Mapping[str, Tensor]) -> tuple[Tensor, float]:
    if any(map(is_nonlinear, keys)):
        raise cannot_merge(name)
    factors = [state[key].detach() for key in keys]
    stored = state.get(f'{name}.weight')
    if not _is_chain(keys, factors):
        raise ExpandError(f"layer '{name}' is damaged: its factors do not form a chain")
    _require_finite(name, factors)
    weight = exact_product(factors).clone(memory_format=torch.contiguous_format)
    if stored is not None and stored.shape != weight.shape:
        raise ExpandError(f"layer '{name}' is damaged: a factor is missing")
    return weight, _error(name, weight, factors)


def _require_finite(name: str, tensors: list[Tensor]) -> None:
    if not all(math.isfinite(largest(tensor)) for tensor in tensors):
        raise ExpandError(f"layer '{name}' has non-finite values: the training diverged, or the file is damaged")


def _error(name: str, weight: Tensor, factors: list[Tensor]) -> float:
    error = error_against_chain(weight, factors)
    if not error <= max(TOLERANCE * torch.finfo(weight.dtype).eps, TOLERANCE_FLOOR):
        raise ExpandError(f"layer '{name}' differs from its chain by {error:.1e} once merged as {weight.dtype}")
    return error


def _is_chain(keys: list[str], factors: list[Tensor]) -> bool:
    ndim = factors[0].ndim
    if len(keys) < 2 or ndim not in (2, 4) or not all(key.endswith(f'r{i}') for i, key in enumerate(keys)):
        return False
    if any(factor.ndim != ndim or not factor.numel() or not factor.is_floating_point() for factor in factors):
        return False
    if len(factors) < 3 and factors[0].shape[2:].numel() == 1:  # CL and FC have three
        return False
    groups = factors[0].shape[0] // factors[1].shape[1]
    joined = all(first.shape[0] == groups * second.shape[1] for first, second in itertools.pairwise(factors))
    return joined and factors[-1].shape[0] % groups == 0
