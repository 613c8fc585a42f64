"""The format of a training checkpoint, which ``docs/checkpoints.md`` describes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.logging import HistoryBuffer
from torch import Tensor, nn

from ...algebra.model import expansions
from ...algebra.paper.exact import exact_product
from ...algebra.paper.keys import find_chains, is_nonlinear
from ...support.builtin_types import to_builtin
from ...support.configs import Settings
from ...support.errors import ExpandError
from ..settings.values import encode
from . import format_1, stored_chains

FORMAT = 4
KEY = 'expand_mm'


@dataclass(frozen=True)
class Record:
    """The plugin's entry in a checkpoint's ``meta``. The field names are part of the file format."""

    format: int | None  # None if the checkpoint has no such entry
    merged: bool
    layers: Mapping[str, str]  # each expanded layer's setting
    plain_config: Settings | None
    score_thr: float | None


def record_of(checkpoint: Mapping[str, Any], source: object) -> Record:
    """Every reader of the entry comes here, so none takes a newer format or a damaged list of layers."""
    meta = checkpoint.get('meta')
    entry = meta.get(KEY) if isinstance(meta, Mapping) else None
    if not entry or not isinstance(entry, Mapping):
        return Record(format=None, merged=False, layers={}, plain_config=None, score_thr=None)
    version = entry.get('format', FORMAT)
    if version not in range(1, FORMAT + 1):
        raise ExpandError(
            f'{source} has format version {version!r}, and this release reads up to {FORMAT}: upgrade expand_mm'
        )
    layers = entry.get('layers', {})
    if not isinstance(layers, Mapping):
        raise ExpandError(f'{source} is damaged: it has lost its list of layers')
    config = entry.get('plain_config')
    score_thr = entry.get('score_thr')
    return Record(
        format=version,
        merged=bool(entry.get('merged')),
        layers=layers,
        plain_config=config if isinstance(config, Mapping) else None,
        score_thr=score_thr if isinstance(score_thr, float) else None,
    )


def settings_of(model: nn.Module) -> dict[str, str]:
    return {name: expansion.setting for name, expansion in expansions(model).items()}


def with_current_names(config_text: str) -> str:
    """Up to release 0.5.0, a pure-Python config was stored with each class's module, and this one's has moved."""
    return config_text.replace("'expand_mm.analysis.label_noise.CorruptLabels'", "'expand_mm.CorruptLabels'")


def complete(
    checkpoint: dict[str, Any], model: nn.Module, plain_config: dict[str, Any] | None, score_thr: float | None = None
) -> None:
    """Make a checkpoint that the Runner is about to save readable by a plain model, on any torch."""
    state = checkpoint['state_dict']
    for prefix, keys in find_chains(state).items():
        if not is_nonlinear(keys[0]):
            state[prefix + 'weight'] = exact_product([state[key].cpu() for key in keys])
    checkpoint['chains'] = stored_chains.store(model)
    record = {'format': FORMAT, 'layers': settings_of(model), 'plain_config': encode(plain_config)}
    if score_thr is not None:
        record['score_thr'] = score_thr
    checkpoint['meta'] = {**checkpoint['meta'], KEY: record}
    hub = checkpoint['message_hub']
    hub['log_scalars'] = {name: _stored_log(buffer) for name, buffer in hub['log_scalars'].items()}
    for part in checkpoint.keys() & {'meta', 'message_hub', 'optimizer', 'param_schedulers'}:
        checkpoint[part] = to_builtin(checkpoint[part], otherwise=lambda value: value)


def _stored_log(buffer: HistoryBuffer) -> list[Tensor]:
    """A log's values and counts. Apple's GPU could not load them as float64."""
    return [torch.tensor(array, dtype=torch.float32) for array in buffer.data]


def prepare_resume(checkpoint: dict[str, Any], record: Record, model: nn.Module) -> None:
    """Refuse a checkpoint of other layers than the run's, and give the logs back their own type."""
    saved = record.layers
    layers = settings_of(model)
    if record.format == 1:
        saved = format_1.migrated_layers(saved, model)
    absent = 'merged' if record.merged else 'not expanded'
    for name in {**layers, **saved}:
        if layers.get(name) != saved.get(name):
            raise ExpandError(
                f"cannot resume: layer '{name}' is {saved.get(name, absent)} in the checkpoint, and "
                f'{layers.get(name, "not expanded")} in the config. Restore the setting, or start a new run from '
                'these weights with load_from and no resume'
            )
    if record.merged:
        raise ExpandError('cannot resume from a merged file, which holds weights alone. Use load_from and no resume')
    if record.format:
        scalars = checkpoint['message_hub']['log_scalars']
        for name, (values, counts) in scalars.items():
            scalars[name] = HistoryBuffer(values.cpu().double().numpy(), counts.cpu().double().numpy())
