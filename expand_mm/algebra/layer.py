"""The expanded layer: an instance of its own class whose ``weight`` is the product of its factors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import ExpandError
from . import pacing, reuse
from .compose import run_chain
from .factorize import draw, factorize
from .keys import factor_names, find_chains, is_nonlinear
from .options import build_activation
from .schemes import Chain


@dataclass(frozen=True)
class Expansion:
    """All that was decided for one layer."""

    name: str
    chain: Chain
    init: str = 'preserve'
    act_cfg: dict[str, Any] | None = None

    @functools.cached_property
    def factor_names(self) -> list[str]:
        return factor_names(len(self.chain.kernels), nonlinear=self.act_cfg is not None)

    @property
    def setting(self) -> str:
        """What a resumed run must share with the one that it continues. Checkpoints store this text."""
        activation = '' if self.act_cfg is None else f' act_cfg={dict(sorted(self.act_cfg.items()))}'
        return f'{self.chain.scheme} r={self.chain.r:g} init={self.init}{activation}'

    def start(self, factors: list[Tensor], weight: Tensor, pretrained: bool = False) -> None:
        """Give the factors their first values. Pretrained weights are kept under either ``init``."""
        if self.init == 'paper' and not pretrained:
            draw(factors, self.name)
        else:
            factorize(weight, factors, self.chain, self.name)

    def empty_factors(self, like: Tensor) -> list[Tensor]:
        return [like.new_empty(shape) for shape in self.chain.shapes]


class Expanded(nn.Module):
    """Mixed into the class of a conv or linear layer, whose ``forward`` then runs unchanged."""

    expansion: Expansion
    compact_class: type[nn.Module]
    _kept: reuse.KeptProduct | None = None

    def factors(self) -> list[Tensor]:
        return [getattr(self, name) for name in self.expansion.factor_names]

    @property
    def weight(self) -> Tensor:
        factors = self.factors()
        if not reuse.can_reuse(factors):
            return reuse.product(factors)
        if self.training or torch.is_grad_enabled():
            return reuse.shared_product(factors)
        kept = self._kept
        if kept is None or not kept.is_current(factors):
            kept = self._kept = reuse.KeptProduct(factors)
        return kept.weight

    def train(self, mode: bool = True) -> Any:
        self.__dict__.pop('_kept', None)
        return super().train(mode)

    def extra_repr(self) -> str:
        return f'{super().extra_repr()}, expand={self.expansion.chain.scheme}, r={self.expansion.chain.r:g}'

    def __setattr__(self, name: str, value: Any) -> None:
        if name == 'weight':
            raise ExpandError(f"layer '{self.expansion.name}' is expanded: merge it first, or use load_state_dict")
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != '_kept'}
        return _blank, (self.compact_class, isinstance(self, Nonlinear)), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _pace(self)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Take factors of this layer's shapes as they are, and anything else through its product."""
        *_, error_messages = args
        expansion, own = self.expansion, self.factors()
        keys = find_chains(key for key in state_dict if key.startswith(prefix)).get(prefix, [])
        factors = [state_dict.pop(key) for key in keys]
        weight = state_dict.pop(prefix + 'weight', None)
        if [factor.shape for factor in factors] != [factor.shape for factor in own]:
            if keys and is_nonlinear(keys[0]):
                raise ExpandError(
                    f"layer '{expansion.name}': the checkpoint holds a nonlinear chain, which has no product. "
                    'It loads only under the type and r that it was trained with'
                )
            if factors:
                weight = reuse.product([factor.double() for factor in factors])
            factors = []
            if weight is not None and weight.shape != expansion.chain.weight_shape:
                error_messages.append(
                    f'size mismatch for {prefix}weight: the checkpoint has {tuple(weight.shape)}, '
                    f'the model {expansion.chain.weight_shape}.'
                )
            elif weight is not None:
                factors = expansion.empty_factors(own[0])
                factorize(weight, factors, expansion.chain, expansion.name)
        state_dict.update((prefix + name, factor) for name, factor in zip(expansion.factor_names, factors))
        super()._load_from_state_dict(state_dict, prefix, *args)


class Nonlinear(Expanded):
    """Runs as the real chain, with an activation between its factors."""

    @property
    def weight(self) -> Tensor:
        raise ExpandError(
            f"layer '{self.expansion.name}' has an act_cfg, so it has no single weight. "
            'If the model reads that weight, put the layer in expand.exclude'
        )

    def forward(self, x: Tensor) -> Tensor:
        layer: Any = self
        chain, factors = self.expansion.chain, self.factors()
        activation = build_activation(self.expansion.act_cfg or {})
        if chain.scheme == 'FC':
            x = run_chain(x, factors, activation=activation)
            return x if layer.bias is None else x + layer.bias.to(x.dtype)
        x = F.pad(x, layer._reversed_padding_repeated_twice, layer.padding_mode.replace('zeros', 'constant'))
        strides = [layer.stride if index == chain.strided else (1, 1) for index in range(len(factors))]
        x = run_chain(x, factors, strides, layer.dilation, activation)
        return x if layer.bias is None else x + layer.bias.to(x.dtype)[:, None, None]


def expand_layer(layer: nn.Module, expansion: Expansion) -> None:
    """Replace the layer's weight by factors, in place."""
    weight: Any = layer.weight
    values = expansion.empty_factors(weight)
    expansion.start(values, weight)
    if weight.ndim == 4 and weight.stride(1) == 1 and weight.shape[2:].numel() > 1:
        values = [value.clone(memory_format=torch.channels_last) for value in values]
    _install(layer, expansion, [nn.Parameter(value) for value in values])


def merge_layer(layer: Expanded) -> None:
    """Replace the factors by their product, taken in float64, and give the layer its class back."""
    factors = layer.factors()
    weight = reuse.product([factor.detach().double() for factor in factors]).to(factors[0].dtype)
    _uninstall(layer, weight)


@contextlib.contextmanager
def compact(layer: Expanded, pretrained: bool) -> Iterator[None]:
    """Show a plain layer for a while, then restart the same factor objects from its weight."""
    expansion, factors = layer.expansion, layer.factors()
    _uninstall(layer, reuse.product([factor.detach() for factor in factors]))
    try:
        yield
        expansion.start(factors, layer.weight, pretrained)
    finally:
        _install(layer, expansion, factors)


def _install(layer: Any, expansion: Expansion, factors: list[Any]) -> None:
    _swap_parameters(layer, ['weight'], dict(zip(expansion.factor_names, factors)))
    layer.__class__ = _expanded_class(layer.__class__, expansion.act_cfg is not None)
    layer.expansion = expansion
    _pace(layer)


def _uninstall(layer: Any, weight: Tensor) -> None:
    trainable = any(factor.requires_grad for factor in layer.factors())
    _swap_parameters(layer, layer.expansion.factor_names, {'weight': nn.Parameter(weight, trainable)})
    pacing.layers.discard(layer)
    layer.__class__ = layer.compact_class
    del layer.expansion
    layer.__dict__.pop('_kept', None)


def _pace(layer: Expanded) -> None:
    if layer.expansion.init == 'preserve':
        pacing.register(layer)


def _swap_parameters(layer: nn.Module, old: list[str], new: dict[str, Any]) -> None:
    """Put ``new`` where ``old`` stood, so that the order of the keys survives."""
    entries = list(layer._parameters.items())
    layer._parameters.clear()
    for name, parameter in entries:
        if name == old[0]:
            layer._parameters.update(new)
        elif name not in old:
            layer._parameters[name] = parameter


@functools.cache
def _expanded_class(base: Any, nonlinear: bool) -> type[Expanded]:
    # torch.fx, which `efficient_conv_bn_eval` uses, picks its leaves by module name.
    namespace = {'__module__': base.__module__, 'compact_class': base}
    return type(f'Expanded{base.__name__}', (Nonlinear if nonlinear else Expanded, base), namespace)


def _blank(base: Any, nonlinear: bool) -> Expanded:
    """An empty expanded layer for pickle, which cannot find a generated class by its name."""
    return object.__new__(_expanded_class(base, nonlinear))
