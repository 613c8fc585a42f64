"""Gradient clipping that acts when, and as hard as, it would in the plain model.

A chain's gradients have a larger norm than its weight's. Clipping by that norm would lower a tuned learning rate.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from . import pacing
from .frames import MAIN, frames_for
from .matmul import without_autocast
from .schemes import Chain


@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, *args: Any, **kwargs: Any
) -> Tensor:
    """As ``torch.nn.utils.clip_grad_norm_``, but a chain counts with the gradient of its product.

    Chains under ``init='paper'`` count factor by factor, as in the paper.
    """
    given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    trained = {id(parameter) for parameter in given if parameter.grad is not None}
    chain_of: dict[int, Chain] = {}  # by main factor
    in_chains: set[int] = set()
    for layer in list(pacing.layers):
        factors = [id(factor) for factor in layer.factors()]
        if factors[MAIN] in trained:
            chain_of[factors[MAIN]] = layer.expansion.chain
            in_chains.update(factors)
    counted, scaled = [], []
    for parameter in given:  # in the given order, so that all ranks round the norm alike
        if id(parameter) not in in_chains:
            counted.append(parameter)
        elif parameter.grad is not None:
            scaled.append(parameter.grad)
            if chain := chain_of.get(id(parameter)):
                gradient = _stand_in(parameter.grad, chain, norm_type)
                counted.append(gradient.detach())
                counted[-1].grad = gradient
    norm = torch.nn.utils.clip_grad_norm_(counted, max_norm, norm_type, *args, **kwargs)
    scale = (float(max_norm) / (norm + 1e-6)).clamp(max=1)  # torch's own rule; YAML reads 1e-2 as text
    if not (scale.is_cpu and scale == 1):  # On a GPU, asking would stall the queue.
        for gradient in scaled:
            gradient.mul_(scale.to(gradient.device))
    return norm


def _stand_in(main: Tensor, chain: Chain, norm_type: float) -> Tensor:
    """A small tensor that has the norm of the product's gradient."""
    if norm_type == 2 and chain.scheme != 'CK':  # Orthonormal frames keep that norm. Row by row, it uses all threads.
        return torch.linalg.vector_norm(main, dim=tuple(range(1, main.ndim)))
    return _product_gradient(main, chain)


def _product_gradient(main: Tensor, chain: Chain) -> Tensor:
    """The entries of the product's gradient, found by undoing the starting frames on the main factor's.

    That is exact at first, and frames move slowly. Unlike a hook on the product, it sees the gradient after
    accumulation, DDP's average and AMP's unscaling.
    """
    frames = frames_for(chain)
    assert frames is not None
    rows, columns = frames.factors[MAIN].shape[:2]
    wide = main.unflatten(0, (chain.groups, -1))
    core = _gather(_gather(wide, 1, rows * chain.widths[-1]), 2, columns * chain.widths[0])
    entries = core.reshape(chain.groups, rows, chain.widths[-1], columns, chain.widths[0], -1)
    entries = entries.permute(0, 2, 1, 3, 5, 4).reshape(-1, len(frames.inverse), chain.widths[0])
    with without_autocast(main.device):
        return torch.bmm(frames.inverse.T.to(main).expand(len(entries), -1, -1), entries)


def _gather(wide: Tensor, axis: int, core: int) -> Tensor:
    """Bring hidden channels back to the ``core`` ones that ``factorize`` spread over them."""
    copies, rest = divmod(wide.shape[axis], core)
    if (copies, rest) == (1, 0):
        return wide
    total = wide.narrow(axis, 0, copies * core).unflatten(axis, (copies, core)).sum(axis)
    if rest:
        total.narrow(axis, 0, rest).add_(wide.narrow(axis, copies * core, rest)).mul_((copies / (copies + 1)) ** 0.5)
    return total.div_(copies**0.5)
