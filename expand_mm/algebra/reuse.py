"""Composing a layer's weight no more often than needed, and never serving a stale one."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .compose import compose, is_compiling, is_live
from .matmul import without_autocast

SAMPLES = 32


class _Pass(threading.local):
    products: dict[tuple[Any, ...], Tensor] | None = None


_current = _Pass()


def product(factors: Sequence[Tensor]) -> Tensor:
    """Compose in at least float32, whatever autocast or the model's dtype say."""
    first = factors[0]
    with without_autocast(first.device):
        if first.dtype in (torch.float16, torch.bfloat16):
            return compose([factor.float() for factor in factors]).to(first.dtype)
        return compose(factors)


def can_reuse(factors: Sequence[Tensor]) -> bool:
    """Tracers and ``torch.func`` must see the composition, inference tensors keep no version, meta ones no values."""
    return all(map(is_live, factors)) and not (factors[0].is_inference() or factors[0].is_meta)


def shared_product(factors: Sequence[Tensor]) -> Tensor:
    """The product, composed once per forward pass of the model even if the layer runs many times."""
    products = {} if _current.products is None else _current.products
    # The grad mode is in the key: a product from the no-grad pass of `with_cp` would cut the gradients.
    key = (torch.is_grad_enabled(), *map(id, factors), *_state(factors))
    if key not in products:
        # Non-reentrant checkpointing counts saved tensors, and recomputes outside the pass.
        with torch.autograd.graph.saved_tensors_hooks(_same, _same):
            products[key] = product(factors)
    return products[key]


class KeptProduct:
    """A product kept between the forward passes of an evaluation.

    Version counters show optimizer steps and loads. They miss writes through ``.data``, which is
    how EMA swaps weights, so a sample of each factor's values is compared as well.
    """

    def __init__(self, factors: Sequence[Tensor]) -> None:
        with torch.inference_mode(False), torch.no_grad():
            self.weight = product(factors)
            self.views = [_sample(factor) for factor in factors]
        self.values = self._read()
        self.state = _state([*factors, self.weight])

    def is_current(self, factors: Sequence[Tensor]) -> bool:
        return self.state == _state([*factors, self.weight]) and self._read() == self.values

    def _read(self) -> list[list[float]]:
        return [view.tolist() for view in self.views]  # After a conv has emptied the caches, torch's ops cost more.


def share_within_forward(model: nn.Module) -> None:
    """Make each call of ``model`` a pass within which products are shared."""
    stop_sharing(model)
    model.register_forward_pre_hook(_open_pass)
    model.register_forward_hook(_close_pass, always_call=True)


def stop_sharing(model: nn.Module) -> None:
    for hooks in (model._forward_pre_hooks, model._forward_hooks):
        for handle in [handle for handle, hook in hooks.items() if hook in (_open_pass, _close_pass)]:
            del hooks[handle]
            model._forward_hooks_always_called.pop(handle, None)


def _open_pass(*_: Any) -> None:
    if not is_compiling():
        _current.products = {}


def _close_pass(*_: Any) -> None:
    if not is_compiling():
        _current.products = None


def _state(tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
    return [(tensor.data_ptr(), tensor._version) for tensor in tensors]


def _sample(factor: Tensor) -> Tensor:
    """A view of values spaced evenly through the factor's memory."""
    step = max(1, factor.numel() // SAMPLES)
    return factor.detach().as_strided((len(range(0, factor.numel(), step)),), (step,))


def _same(tensor: Tensor) -> Tensor:
    return tensor
