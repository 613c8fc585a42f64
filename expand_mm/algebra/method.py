"""What the rest of the package needs from a way of expanding layers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn

from .options import Options
from .schemes import Chain, Expansion

Layer = nn.Conv2d | nn.Linear


@dataclass(frozen=True)
class Choice:
    """A layer's chain, with what the plan should say about it."""

    chain: Chain
    note: str = ''
    falls_back: bool = False  # whether CK was asked for, and the layer gets CL


class Method(Protocol):
    replaces_weights: bool  # whether the model's own parameters change

    def choose(self, layer: Layer, name: str, key: str, options: Options) -> Choice:
        """The chain for the layer called ``name``, under the options of the config key ``key``."""

    def numel(self, chain: Chain) -> int:
        """How many values the chain holds in training."""

    def expand(self, layer: nn.Module, expansion: Expansion) -> None:
        """Make the layer train as its chain, in place."""

    def expansion_of(self, layer: nn.Module) -> Expansion | None:
        """None unless this method has expanded the layer."""

    def factors(self, layer: nn.Module) -> list[Tensor]:
        """The chain as the weights of real layers, input side first."""

    def parameter(self, layer: nn.Module) -> Tensor:
        """A parameter that an optimizer must hold for the chain to train."""

    def merge(self, layer: nn.Module) -> None:
        """Make the layer plain again, in place."""
