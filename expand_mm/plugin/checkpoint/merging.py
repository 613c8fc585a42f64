"""Turning a training checkpoint into the two files of the original architecture."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ...algebra.paper.keys import find_chains
from ...support.builtin_types import to_builtin
from ...support.errors import ExpandError
from ...support.files import atomic, set_aside, write_text
from ..settings.project import portable_text, relocated
from ..settings.text import config_text
from .reading import read_checkpoint
from .training import FORMAT, KEY, Record, record_of, with_current_names
from .weights import check_plain, is_stored_product, merge_state, state_of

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


@dataclass(frozen=True)
class Report:
    target: Path
    config: Path | None
    layers: int  # how many were expanded
    errors: dict[str, float]  # of those whose factors were multiplied
    values_before: int
    values_after: int
    bytes_before: int
    lack: str  # why there is no config, if there is none

    def __str__(self) -> str:
        lines = [f'Merged {self.layers} layers into {self.target}']
        if self.errors:
            name = max(self.errors, key=self.errors.__getitem__)
            lines.append(f"Largest relative error against a chain: {self.errors[name]:.1e}, in '{name}'")
        if copied := self.layers - len(self.errors):
            lines.append(f'{copied} layers held their plain weights in training, and these are copied as they are')
        lines.append(f'Parameters and buffers: {self.values_before:,} -> {self.values_after:,}')
        lines.append(f'File size: {self.bytes_before / 1e6:.2f} MB -> {self.target.stat().st_size / 1e6:.2f} MB')
        lines.append(f'Plain config: {self.config or f"none, as {self.lack}"}')
        return '\n'.join(lines)


def merge_file(source: Path, target: Path, force: bool = False) -> Report:
    """Write the merged weights to ``target`` and the plain config beside it, or raise and write nothing."""
    config_path = target.with_suffix('.py') if target.name else target
    _check_targets(source, target, config_path, force)
    checkpoint = read_checkpoint(source)
    record = record_of(checkpoint, source)
    state = state_of(checkpoint, source)
    meta = checkpoint['meta'] if isinstance(checkpoint.get('meta'), Mapping) else {}
    del checkpoint  # frees the optimizer's state
    chains = find_chains(state)
    _check_source(source, record, chains, has_meta=bool(meta))
    values_before = sum(tensor.numel() for key, tensor in state.items() if not is_stored_product(key, chains))
    merged, errors = merge_state(state, source)
    layers = {*record.layers, *errors}
    check_plain(merged, layers, source)
    text, lack = _config_of(record, source, target.parent)
    _write(target, config_path, merged, _merged_meta(meta, record), text)
    values_after = sum(tensor.numel() for tensor in merged.values())
    written = None if text is None else config_path
    return Report(target, written, len(layers), errors, values_before, values_after, source.stat().st_size, lack)


def _check_source(source: Path, record: Record, chains: Mapping[str, list[str]], has_meta: bool) -> None:
    if record.merged:
        raise ExpandError(f'{source} is already merged')
    if has_meta and not chains and not record.format:  # A bare state dict under the default looks like a plain one.
        raise ExpandError(f'{source} has no expanded layers: it is already merged, or from a plain run')
    for name, setting in record.layers.items():
        has_factors = record.format == 1 or not str(setting).endswith('init=preserve')
        if has_factors and f'{name}.' not in chains and name:
            raise ExpandError(f"{source} is damaged: layer '{name}' has lost its factors")


class _ConfigTexts(NamedTuple):
    stored: str  # in the checkpoint, which does not know where it lies
    in_file: str


def _config_of(record: Record, source: Path, folder: Path) -> tuple[_ConfigTexts | None, str]:
    """The plain config, or else why there is none."""
    if record.plain_config is None:
        return None, 'the source holds no config'
    try:
        config = relocated(to_builtin(record.plain_config), source)
        texts = config_text(config), portable_text(config, folder)
    except ExpandError as error:
        return None, f"{error}; use the run's own config"
    return _ConfigTexts(*map(with_current_names, texts)), ''


def _merged_meta(meta: Mapping[str, object], record: Record) -> dict[str, object]:
    entry: dict[str, object] = {'format': FORMAT, 'merged': True}
    if record.score_thr is not None:
        entry['score_thr'] = record.score_thr
    kept = to_builtin({key: meta[key] for key in KEPT_META if key in meta}, otherwise=lambda _: None)
    return {**kept, KEY: entry}


def _write(
    target: Path, config_path: Path, merged: Mapping[str, Tensor], meta: Mapping[str, object], text: _ConfigTexts | None
) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic(target) as weights:  # Neither file appears until both are written.
        with open(weights, 'wb') as file:
            torch.save({'meta': meta if text is None else {**meta, 'cfg': text.stored}, 'state_dict': merged}, file)
        if text is not None:
            write_text(config_path, text.in_file)
        else:  # An earlier model's config must not pass for this one's.
            set_aside(config_path.parent, [config_path])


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
