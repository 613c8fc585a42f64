"""The ``chains`` entry of a training checkpoint: each fitted chain, with the saved weight as its product."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..algebra import marks
from ..algebra.frames import Frames
from ..algebra.model import expansions
from ..algebra.schemes import Chain
from ..errors import ExpandError

# The fields of a chain that the file format holds. `tapered` bears on training alone.
SHAPE = ('scheme', 'r', 'widths', 'kernels', 'groups')


@torch.no_grad()
def store(model: nn.Module, state: Mapping[str, Tensor]) -> dict[str, dict[str, Any]]:
    """The weights come from ``state``, since that holds EMA's average where the model does not."""
    stored: dict[str, dict[str, Any]] = {}
    for name, expansion in expansions(model).items():
        key = f'{name}.weight'.lstrip('.')
        if expansion.fitted and key in state:
            frames, main = marks.current_chain(model.get_submodule(name), state[key].cpu().double())
            parts = {'input_frame': frames.inputs, 'main': main}
            dtype = torch.promote_types(state[key].dtype, torch.float32)
            stored[name] = {key: part[0].to(dtype) for key, part in parts.items()}
            stored[name]['shape'] = {key: getattr(expansion.chain, key) for key in SHAPE}
    return stored


def stored_in(checkpoint: Mapping[str, Any]) -> Mapping[str, Any]:
    stored = checkpoint.get('chains')
    return stored if isinstance(stored, Mapping) else {}


def factors_of(name: str, entry: Any) -> list[Tensor]:
    """A stored chain as the weights of real layers."""
    try:
        chain = Chain(**entry['shape'])
        first, main, last = Frames(chain, entry['input_frame'][None]).factors(entry['main'])
        if 'output_frame' in entry:  # Format 2 kept one between the steps.
            groups = [torch.block_diag(*blocks) for blocks in entry['output_frame'].chunk(chain.groups)]
            last = torch.cat(groups).reshape(last.shape)
        return [first, main, last]
    except (KeyError, TypeError, ValueError, IndexError, RuntimeError):
        raise ExpandError(f"layer '{name}' is damaged: its factors do not form a chain") from None
