"""The layer of ``init='paper'`` and ``act_cfg``: an instance of its own class, with factors in place of its weight."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ...support.errors import ExpandError
from ...support.patches import patch_optimizers
from ..compose import layout_of, product, run_chain
from ..options import build_activation
from ..schemes import Expansion
from .exact import exact_product
from .factorize import draw, factorize
from .keys import factor_names
from .pace import paced_product
from .readonly import ReadOnly

is_compiling = getattr(torch.compiler, 'is_compiling', None) or torch._utils.is_compiling  # torch 2.1
_replaced: Any = WeakIdKeyDictionary()


class Expanded(nn.Module):
    """Mixed into the class of a conv or linear layer, whose ``forward`` then runs unchanged."""

    expansion: Expansion
    compact_class: type[nn.Module]
    factor_names: list[str]

    def factors(self) -> list[Tensor]:
        if torch.jit.is_tracing():
            raise self._refusal('be exported')
        return [getattr(self, name) for name in self.factor_names]

    @property
    def weight(self) -> Tensor:
        factors = self.factors()
        learns = torch.is_grad_enabled() and any(factor.requires_grad for factor in factors)
        weight = paced_product(factors) if learns and not self.expansion.before_norm else product(factors)
        if is_compiling() or type(weight) is not Tensor or torch._is_functional_tensor(weight):
            return weight  # torch 2.1's compiler runs a conv on stand-in tensors, and does not say that it compiles.
        return weight.as_subclass(ReadOnly)

    def extra_repr(self) -> str:
        return f'{super().extra_repr()}, expand={self.expansion.chain.scheme}, r={self.expansion.chain.r:g}'

    def __setattr__(self, name: str, value: Any) -> None:
        if name == 'weight' or (name == 'qconfig' and value is not None):
            raise self._refusal('take a new weight' if name == 'weight' else 'be quantised')
        super().__setattr__(name, value)

    def __prepare_scriptable__(self) -> None:
        raise self._refusal('be exported')

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _blank, (self.compact_class, isinstance(self, Nonlinear)), vars(self)

    def _refusal(self, action: str) -> ExpandError:
        return ExpandError(f"layer '{self.expansion.name}' ({self.expansion.setting}) cannot {action}: merge it first")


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
        chain = self.expansion.chain
        factors = self.factors()
        activation = build_activation(self.expansion.act_cfg or {})
        if chain.scheme == 'FC':
            x = run_chain(x, factors, activation=activation)
            return x if layer.bias is None else x + layer.bias.to(x.dtype)
        x = F.pad(x, layer._reversed_padding_repeated_twice, layer.padding_mode.replace('zeros', 'constant'))
        strides = [layer.stride if index == chain.strided else (1, 1) for index in range(len(factors))]
        x = run_chain(x, factors, strides, layer.dilation, activation)
        return x if layer.bias is None else x + layer.bias.to(x.dtype)[:, None, None]


def cannot_merge(name: str) -> ExpandError:
    return ExpandError(
        f"layer '{name}' is nonlinear (act_cfg), so it equals no plain layer and cannot be merged. "
        'Load its checkpoint with load_from into the same config without act_cfg, and train on'
    )


def refuse_replaced_weights(parameters: list[Tensor]) -> None:
    if not _replaced:
        return
    for name in filter(None, map(_replaced.get, parameters)):
        raise ExpandError(f"layer '{name}': under init='paper' or act_cfg, build the optimizer after expand()")


def start(expansion: Expansion, weight: Tensor, pretrained: bool = False) -> list[Tensor]:
    """The factors' first values. Pretrained weights are kept under either ``init``."""
    factors = [weight.new_empty(shape) for shape in expansion.chain.shapes]
    if expansion.init == 'paper' and not pretrained:
        draw(factors, f'{torch.initial_seed()} {expansion.name}')
        if not expansion.before_norm:  # The product is far smaller than the weight, and nothing would make up for it.
            scale = weight.detach().float().norm() / product(factors).float().norm()
            for index, factor in enumerate(factors):  # If all were zero, none would learn.
                factor *= torch.where((scale == 0) & (index > 0), 1, scale ** (1 / len(factors)))
    else:
        factorize(weight, factors, expansion.chain, expansion.name)
    return factors


def expand_layer(layer: nn.Module, expansion: Expansion) -> None:
    """Replace the layer's weight by factors, in place."""
    weight: Any = layer.weight
    values = start(expansion, weight)
    patch_optimizers()
    _replaced[weight] = expansion.name
    if layout_of([weight]) == torch.channels_last:
        values = [value.clone(memory_format=torch.channels_last) for value in values]
    _install(layer, expansion, [nn.Parameter(value) for value in values])


def merge_layer(layer: Any) -> None:
    """Replace the factors by their product, taken in float64, and give the layer its class back."""
    factors = layer.factors()
    weight = exact_product(factors)
    trainable = any(factor.requires_grad for factor in factors)
    _swap_parameters(layer, layer.factor_names, {'weight': nn.Parameter(weight, trainable)})
    layer.__class__ = layer.compact_class
    del layer.expansion, layer.factor_names


@contextlib.contextmanager
def compact(layer: Expanded, pretrained: bool) -> Iterator[None]:
    """Show a plain layer for a while, then restart the same factor objects from its weight."""
    expansion = layer.expansion
    factors = layer.factors()
    merge_layer(layer)
    try:
        yield
        for factor, value in zip(factors, start(expansion, layer.weight, pretrained)):
            factor.detach().copy_(value)
    finally:
        _install(layer, expansion, factors)


def _install(layer: Any, expansion: Expansion, factors: list[Any]) -> None:
    layer.expansion = expansion
    layer.factor_names = factor_names(len(factors), expansion.act_cfg is not None)
    _swap_parameters(layer, ['weight'], dict(zip(layer.factor_names, factors)))
    layer.__class__ = _expanded_class(layer.__class__, expansion.act_cfg is not None)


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
