"""What can be chosen about an expansion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from torch import nn

DecayEpochs = float | Literal['auto'] | None


@dataclass(frozen=True)
class Options:
    """One validated ``expand`` setting. ``docs/options.md`` describes the fields."""

    type: str = 'CK'
    r: float = 4
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    min_kernel: int = 1
    init: str = 'preserve'
    act_cfg: dict[str, Any] | None = None
    max_params: float = 1_000_000_000
    merge_at_start: bool = False
    decay_epochs: DecayEpochs = 'auto'

    @property
    def conv_scheme(self) -> str | None:
        return None if self.type == 'FC' else self.type[:2]

    def scheme_for(self, layer: nn.Module) -> str:
        """The scheme that is asked for. A method may find that the layer cannot take it."""
        return 'FC' if isinstance(layer, nn.Linear) else self.type[:2]

    @property
    def takes_linear(self) -> bool:
        return self.type.endswith('FC')


def build_activation(act_cfg: Mapping[str, Any]) -> nn.Module:
    """Build the ``torch.nn`` activation that ``act_cfg`` names."""
    arguments = dict(act_cfg)
    return getattr(nn, arguments.pop('type'))(**arguments)
