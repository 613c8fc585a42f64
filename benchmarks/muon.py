"""Muon (Jordan et al., 2024), the optimizer that expansion is measured against. Import it to register it."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

# The published quintic, which takes all singular values to about one in five rounds.
QUINTIC = (3.4445, -4.7750, 2.0315)
ROUNDS = 5
# The typical size of an entry of AdamW's update. Matching it lets one rate and one decay serve all parameters.
ADAM_RMS = 0.2


def orthogonalise(matrices: Tensor) -> Tensor:
    """Keep the singular vectors of each matrix in a stack, and bring its singular values near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(
        torch.bfloat16 if matrices.is_cuda else torch.float32
    )
    for _ in range(ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2]), x, beta=QUINTIC[0])
    return x.to(matrices.dtype)


# Newer versions of torch have an optimizer of this name, which refuses conv weights.
@OPTIMIZERS.register_module(force=True)
class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum for weights, one row an output, and Adam for norms and biases."""

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.05, momentum: float = 0.95) -> None:
        super().__init__(params, {'lr': lr, 'weight_decay': weight_decay, 'momentum': momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        alike = collections.defaultdict(list)  # Parameters of one shape and one setting step together.
        for group in self.param_groups:
            for parameter in group['params']:
                if parameter.grad is not None:
                    shape = parameter.shape if parameter.ndim > 1 else None
                    alike[shape, group['lr'], group['weight_decay'], group['momentum']].append(parameter)
        for (shape, lr, decay, momentum), parameters in alike.items():
            updates = self._adam(parameters) if shape is None else self._muon(parameters, momentum)
            torch._foreach_mul_(parameters, 1 - lr * decay)
            torch._foreach_add_(parameters, updates, alpha=-lr)

    def _moments(self, parameters: list[Any], name: str) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]

    def _muon(self, weights: list[Any], momentum: float) -> list[Tensor]:
        gradients = [weight.grad for weight in weights]
        means = self._moments(weights, 'mean')
        torch._foreach_lerp_(means, gradients, 1 - momentum)
        ahead = torch.stack(torch._foreach_lerp(gradients, means, momentum)).flatten(2)
        updates = orthogonalise(ahead) * (ADAM_RMS * max(ahead.shape[1:]) ** 0.5)
        return list(updates.reshape(-1, *weights[0].shape))

    def _adam(self, parameters: list[Any], first: float = 0.9, second: float = 0.999) -> list[Tensor]:
        gradients = [parameter.grad for parameter in parameters]
        means = self._moments(parameters, 'mean')
        squares = self._moments(parameters, 'square')
        torch._foreach_lerp_(means, gradients, 1 - first)
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - second)
        scales = []
        for parameter in parameters:
            steps = self.state[parameter]['step'] = self.state[parameter].get('step', 0) + 1
            scales.append((1 - first**steps) / (1 - second**steps) ** 0.5)
        sizes = torch._foreach_mul(torch._foreach_add(torch._foreach_sqrt(squares), 1e-8), scales)
        return list(torch._foreach_div(means, sizes))
