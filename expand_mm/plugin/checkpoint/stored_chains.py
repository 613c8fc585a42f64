"""The chains in a training checkpoint, for analysis. No weight is made from a fitted one, or checked against it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ...algebra.fitted import marks
from ...algebra.fitted.frames import Frames
from ...algebra.model import FITTED, expansions
from ...algebra.paper.keys import find_chains
from ...algebra.schemes import Chain
from ...support.errors import ExpandError
from .reading import read_checkpoint
from .weights import state_of

# The fields of a chain that the file format holds. `tapered` bears on training alone.
SHAPE = ('scheme', 'r', 'widths', 'kernels', 'groups')


def store(model: nn.Module) -> dict[str, dict[str, object]]:
    """The ``chains`` entry: each fitted chain's shape and input frame."""
    stored: dict[str, dict[str, object]] = {}
    for name, expansion in expansions(model, FITTED).items():
        frame = marks.current_frames(model.get_submodule(name)).inputs[0].cpu()
        stored[name] = {'input_frame': frame, 'shape': {key: getattr(expansion.chain, key) for key in SHAPE}}
    return stored


def factors_in(path: Path) -> dict[str, list[Tensor]]:
    """Each expanded weight's factors as those of real layers, by the weight's key."""
    checkpoint = read_checkpoint(path)
    state = state_of(checkpoint, path)
    factors = {f'{prefix}weight': [state[key] for key in keys] for prefix, keys in find_chains(state).items()}
    for name, entry in (checkpoint.get('chains') or {}).items():
        key = f'{name}.weight'.lstrip('.')
        try:
            factors[key] = _fitted_factors(entry, state[key])
        except (KeyError, TypeError, ValueError, IndexError, RuntimeError):
            raise ExpandError(f"{path}: layer '{name}' is damaged: its frame does not fit its weight") from None
    return factors


def _fitted_factors(entry: Mapping[str, Any], weight: Tensor) -> list[Tensor]:
    frames = Frames(Chain(**entry['shape']), entry['input_frame'][None])
    return frames.factors(weight)
