"""Turning a training checkpoint into a file of the original architecture."""

from __future__ import annotations

import itertools
import math
import os
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..algebra.keys import find_chains, is_nonlinear
from ..algebra.layer import cannot_merge
from ..errors import ExpandError
from ..files import atomic, set_aside, write_text
from .builtin_types import to_builtin
from .config_text import config_text
from .products import error_against_chain, exact_product, largest, product_shape
from .reading import read_checkpoint
from .stored_chains import factors_of, stored_in
from .training import FORMAT, KEY, check_format, record_of

KEPT_META = (
    'dataset_meta',
    'CLASSES',
    'PALETTE',
    'epoch',
    'iter',
    'seed',
    'experiment_name',
    'time',
    'mmengine_version',
)
# How many roundings of the stored dtype a merged layer may differ from its chain by. Float64 sums need the floor.
TOLERANCE, TOLERANCE_FLOOR = 64, 1e-10


@dataclass(frozen=True)
class Report:
    target: Path
    config: Path | None
    errors: dict[str, float]
    values_before: int
    values_after: int
    bytes_before: int
    lack: str  # why there is no config, if there is none

    def __str__(self) -> str:
        lines = [f'Merged {len(self.errors)} layers into {self.target}']
        if self.errors:
            name = max(self.errors, key=self.errors.__getitem__)
            lines.append(f"Largest relative error against a chain: {self.errors[name]:.1e}, in '{name}'")
        lines.append(f'Parameters and buffers: {self.values_before:,} -> {self.values_after:,}')
        lines.append(f'File size: {self.bytes_before / 1e6:.2f} MB -> {self.target.stat().st_size / 1e6:.2f} MB')
        lines.append(f'Plain config: {self.config or f"none, as {self.lack}"}')
        return '\n'.join(lines)


def merge_file(source: Path, target: Path, force: bool = False) -> Report:
    """Write the merged weights to ``target`` and the plain config beside it, or raise and write nothing."""
    config_path = target.with_suffix('.py') if target.name else target
    _check_targets(source, target, config_path, force)
    checkpoint = read_checkpoint(source)
    check_format(checkpoint, str(source))
    record, state = record_of(checkpoint), state_of(checkpoint, source)
    meta = checkpoint['meta'] if isinstance(checkpoint.get('meta'), Mapping) else {}
    fitted = stored_in(checkpoint)
    del checkpoint  # frees the optimizer's state
    chains = find_chains(state)
    if record.get('merged'):
        raise ExpandError(f'{source} is already merged')
    if meta and not chains and not record:  # A bare state dict under the default looks like a plain one.
        raise ExpandError(f'{source} has no expanded layers: it is already merged, or from a plain run')
    layers = record.get('layers')
    for name, setting in layers.items() if isinstance(layers, Mapping) else ():
        has_factors = record.get('format') == 1 or not str(setting).endswith('init=preserve')
        if has_factors and f'{name}.' not in chains and name:
            raise ExpandError(f"{source} is damaged: layer '{name}' has lost its factors")
    values_before = sum(tensor.numel() for key, tensor in state.items() if not _is_stored_product(key, chains))
    merged, errors = merge_state(state, source)
    try:
        for name, entry in fitted.items():
            key = f'{name}.weight'.lstrip('.')
            errors[name] = _check_fitted(name, factors_of(name, entry), merged.get(key))
            values_before += sum(part.numel() for part in entry.values() if torch.is_tensor(part)) - merged[key].numel()
        for key, tensor in merged.items():  # A bare state dict has no chains to show that it diverged.
            if key.endswith('weight') and tensor.ndim > 1 and tensor.numel() and tensor.is_floating_point():
                _require_finite(key.removesuffix('.weight'), [tensor])
    except ExpandError as error:
        raise ExpandError(f'{source}: {error}') from None

    meta = to_builtin({key: meta[key] for key in KEPT_META if key in meta}, otherwise=lambda _: None)
    meta[KEY] = {'format': FORMAT, 'merged': True}
    config, text, lack = record.get('plain_config'), None, 'the source holds no config'
    try:
        text = config_text(to_builtin(config)) if isinstance(config, Mapping) else None
    except ExpandError as error:
        lack = f"{error}; use the run's own config"
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic(target) as weights:  # Neither file appears until both are written.
        with open(weights, 'wb') as file:
            torch.save({'meta': meta if text is None else {**meta, 'cfg': text}, 'state_dict': merged}, file)
        if text is not None:
            write_text(config_path, text)
        else:  # An earlier model's config must not pass for this one's.
            set_aside(config_path.parent, [config_path])
    values_after = sum(tensor.numel() for tensor in merged.values())
    written = None if text is None else config_path
    return Report(target, written, errors, values_before, values_after, source.stat().st_size, lack)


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
            try:
                merged[prefix + 'weight'], errors[name] = _merge_chain(name, chains[prefix], state)
            except ExpandError as error:
                raise ExpandError(f'{source}: {error}') from None
        elif key not in factor_keys and not _is_stored_product(key, chains):
            # The copy drops a channels-last layout, and any larger storage behind a view.
            merged[key] = tensor.detach().clone(memory_format=torch.contiguous_format)
    return merged, errors


def _is_stored_product(key: str, chains: Mapping[str, list[str]]) -> bool:
    return key.endswith('weight') and key.removesuffix('weight') in chains


def _merge_chain(name: str, keys: list[str], state: Mapping[str, Tensor]) -> tuple[Tensor, float]:
    if any(map(is_nonlinear, keys)):
        raise cannot_merge(name)
    factors = [state[key].detach() for key in keys]
    stored = state.get(f'{name}.weight')
    if not _is_chain(keys, factors):
        raise ExpandError(f"layer '{name}' is damaged: its factors do not form a chain")
    _require_finite(name, factors)
    weight = exact_product(factors).to(factors[0].dtype).clone(memory_format=torch.contiguous_format)
    if stored is not None and stored.shape != weight.shape:
        raise ExpandError(f"layer '{name}' is damaged: a factor is missing")
    return weight, _error(name, weight, factors)


def _check_fitted(name: str, factors: list[Tensor], weight: Tensor | None) -> float:
    if weight is None or weight.shape != product_shape(factors):
        raise ExpandError(f"layer '{name}' is damaged: its weight is missing, or has another shape than its chain")
    _require_finite(name, [*factors, weight])
    return _error(name, weight, factors)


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


def _check_targets(source: Path, target: Path, config_path: Path, force: bool) -> None:
    if target.suffix in ('', '.py'):
        raise ExpandError(f'{target}: name the output like merged.pth; its config is written beside it as merged.py')
    for path in (target, config_path):
        if path.exists() and source.exists() and path.samefile(source):
            raise ExpandError(f'{path} is the source file; choose another output')
        if path.is_dir():
            raise ExpandError(f'{path} is a folder; choose another output')
        if os.path.lexists(path) and not force:
            raise ExpandError(f'{path} exists; pass --force to replace it')
