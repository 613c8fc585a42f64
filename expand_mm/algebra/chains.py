"""The fitted chains of the weights that one optimizer holds on one device. Layers of one shape work as a stack."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import fitting, marks
from .frames import Frames, as_stack
from .schemes import Chain

# The entry of `optimizer.state[weight]` that holds the chain. It and the names in it are part of the file format.
KEY = 'expand_mm'
MATRICES = ('main', 'input_frame', 'output_frame', 'input_covariance', 'output_covariance')
PACE = ('reference', 'mean', 'peak', 'response', 'steps', 'samples')
# Stacking saves calls, which matters only for small layers. This bounds a stack's intermediate results.
STACK_NUMEL = 2**20


class Stack:
    def __init__(self, chain: Chain, weights: list[Tensor], saved: list[dict[str, Any]]) -> None:
        self.weights, self.dtype = weights, torch.promote_types(weights[0].dtype, torch.float32)
        self.state = {name: self.gather(saved, name) for name in MATRICES}
        self.frames = Frames(chain, self.state['input_frame'], self.state['output_frame'])

    def gather(self, saved: list[dict[str, Any]], name: str) -> Tensor:
        return torch.stack([entry[name].to(self.weights[0].device, self.dtype) for entry in saved])

    def gradients(self) -> Tensor:
        return as_stack([torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights], self.dtype)

    def refit(self) -> None:
        """The weights stay as they are. Solving for the main factors also takes in any outside change to them."""
        for side in ('input', 'output'):
            frame = self.state[f'{side}_frame']
            fitted = fitting.fit(self.state[f'{side}_covariance'], self.state['samples'])
            frame.copy_(fitted.where(fitting.norms(fitted).isfinite().view(-1, 1, 1, 1), frame))
        self.state['main'].copy_(self.frames.solve(as_stack(self.weights, self.dtype)))

    def sample(self, gradients: Tensor, lengths: Tensor, valid: Tensor) -> None:
        count = self.state['samples'].add_(valid)
        inputs, outputs, response = fitting.sample(self.frames, gradients / lengths.view(-1, 1, 1, 1))
        fitting.average(self.state['input_covariance'], inputs, count, valid)
        fitting.average(self.state['output_covariance'], outputs, count, valid)
        fitting.average(self.state['response'], response, count, valid, fitting.RESPONSE_DECAY)

    def as_main_factors(self, stack: Tensor) -> Sequence[Tensor]:
        return stack.to(self.weights[0].dtype).contiguous().view(-1, *self.frames.chain.shapes[1]).unbind()


class Chains:
    """Between ``show`` and ``hide``, each weight's Parameter holds its main factor and that factor's gradient."""

    def __init__(self, optimizer: Any, chain_of: dict[Tensor, Chain]) -> None:
        saved = {w: optimizer.state.get(w, {}).get(KEY) or _start(chain, w) for w, chain in chain_of.items()}
        self.step = max(entry['step'] for entry in saved.values())
        self.base_rate = next((e['base_rate'] for e in saved.values() if 'base_rate' in e), _base_rate(optimizer))
        alike = collections.defaultdict(list)
        for weight, chain in chain_of.items():
            alike[chain].append(weight)
        self.stacks = []
        for chain, weights in alike.items():
            count = max(1, STACK_NUMEL // chain.weight_numel)
            for part in (weights[start : start + count] for start in range(0, len(weights), count)):
                self.stacks.append(Stack(chain, part, [saved[weight] for weight in part]))
        self.sizes = [len(stack.weights) for stack in self.stacks]
        ordered = [saved[weight] for stack in self.stacks for weight in stack.weights]
        self.pace = {name: self.stacks[0].gather(ordered, name) for name in PACE}
        self.gains = self.pace['response'].reciprocal()
        self.entries: dict[Tensor, dict[str, Any]] = {}  # views of the stacks
        for number, stack in enumerate(self.stacks):
            stack.state.update((name, values.split(self.sizes)[number]) for name, values in self.pace.items())
            for index, weight in enumerate(stack.weights):
                self.entries[weight] = {name: values[index] for name, values in stack.state.items()}
                marks.follow(weight, self.entries[weight])
                _conform(optimizer.state.get(weight, {}), weight, stack)
        self.shown: list[tuple[Tensor, Tensor, Tensor | None]] = []

    def show(self, learn: bool, loss_scale: Tensor | None, overflow: Tensor | None) -> None:
        gradients = [stack.gradients() for stack in self.stacks]
        if learn:
            self._learn(gradients, loss_scale, overflow)
        for stack, gradient, gains in zip(self.stacks, gradients, self.gains.view(-1, 1, 1, 1).split(self.sizes)):
            mains = stack.as_main_factors(stack.state['main'].clone())
            of_mains = stack.as_main_factors(stack.frames.taper(stack.frames.gradient(gradient * gains)))
            for weight, main, of_main in zip(stack.weights, mains, of_mains):
                own = weight.grad
                self.shown.append((weight, weight.data, own))
                weight.data = main
                weight.grad = None if own is None else of_main

    def hide(self) -> None:
        """Give the Parameters their weights back, moved as the optimizer has moved the main factors."""
        shown, self.shown, moved = self.shown, [], {}
        for weight, data, gradient in shown:
            moved[weight], weight.data = weight.data, data
            weight.grad = None if weight.grad is None else gradient  # A step may end with `zero_grad`.
        for stack in self.stacks if len(moved) == len(self.entries) else ():
            main, new = stack.state['main'], as_stack([moved.pop(weight) for weight in stack.weights], stack.dtype)
            change = stack.frames.product(new - main.to(stack.weights[0].dtype))
            main.copy_(new)
            torch._foreach_add_(stack.weights, change.view(-1, *stack.weights[0].shape).unbind())

    def _learn(self, gradients: list[Tensor], loss_scale: Tensor | None, overflow: Tensor | None) -> None:
        raw = torch.cat([fitting.norms(gradient) for gradient in gradients])
        valid = (raw > 0) & (raw < torch.inf)
        if overflow is not None:
            valid &= overflow.to(raw.device) == 0
        refits, samples = fitting.schedule(self.step)
        for stack, *parts in zip(self.stacks, gradients, raw.split(self.sizes), valid.split(self.sizes)):
            if refits:
                stack.refit()
            if samples:
                stack.sample(*parts)
        lengths = raw if loss_scale is None else raw / loss_scale.to(raw.device)
        fitting.average(self.pace['mean'], lengths, self.pace['steps'].add_(valid), valid)
        self.gains = fitting.gains(self.pace, lengths, self.base_rate)
        self.step += 1


def _start(chain: Chain, weight: Tensor) -> dict[str, Any]:
    frames = Frames.identity(chain, weight)
    weights = as_stack([weight], frames.inputs.dtype)
    matrices = [frames.solve(weights), *[frames.inputs, frames.outputs] * 2]
    pace = dict.fromkeys(PACE, torch.zeros(())) | {
        'reference': fitting.reference(weights)[0],
        'response': torch.ones(()),
    }
    return {'step': 0, **pace, **{name: matrix[0] for name, matrix in zip(MATRICES, matrices)}}


def _base_rate(optimizer: Any) -> float:
    """How far a steady gradient moves a weight in a step, before any schedule or ``lr_mult``."""
    rates = [float(group.get('initial_lr', group.get('lr')) or 0) for group in optimizer.param_groups]
    default = getattr(optimizer, 'defaults', {}).get('lr')
    # A default below every group's rate is just an unused default.
    rate = max(float(default) if isinstance(default, (int, float, Tensor)) else 0.0, min(rates))
    return rate / max(1 - (optimizer.param_groups[0].get('momentum') or 0), 0.01)


def _conform(state: dict[str, Any], weight: Tensor, stack: Stack) -> None:
    """State that an optimizer made for the weight itself, as Adagrad does when it is built, is cut into patches."""
    for name, value in state.items():
        if torch.is_tensor(value) and value.shape == weight.shape:
            patches = stack.frames.patches(as_stack([value], stack.dtype)) / stack.frames.cuts.max()
            state[name] = stack.as_main_factors(patches)[0]
