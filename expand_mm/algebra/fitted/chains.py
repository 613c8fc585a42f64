"""The fitted chains of the weights that one optimizer holds on one device.

On a GPU, a step costs by its count of kernels. So only the matrix products run once for each stack. All else runs once
for all layers, in torch's multi-tensor kernels.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.optim import Optimizer

from ..schemes import Chain
from . import decay, groups, marks, moves, rule
from .frames import Frames
from .saved import Entry, entry_for
from .stack import Stack, gather

# Stacking saves calls, which matters only for small layers. This bounds a stack's intermediate results.
STACK_NUMEL = 2**20


@dataclass(frozen=True)
class Shown:
    """What ``Chains.hide`` needs to know of ``Chains.show``."""

    data: list[Tensor]  # each weight's own values
    grads: list[Tensor | None]  # and its own gradient
    gradients: list[Tensor]  # a copy of those gradients, in stacks
    main_gradients: list[Tensor]  # what the optimizer was given, in stacks
    before: list[Tensor]  # the main factors that it was given, in stacks


class Chains:
    """Between ``show`` and ``hide``, each weight's Parameter holds its main factor and that factor's gradient."""

    def __init__(self, optimizer: Optimizer, chain_of: Mapping[Tensor, Chain]) -> None:
        saved = {weight: entry_for(optimizer, weight, chain) for weight, chain in chain_of.items()}
        self.step = max(entry['step'] for entry in saved.values())
        self.base_rate = max(entry['base_rate'] for entry in saved.values())
        self.stacks = [Stack(chain, part, [saved[weight] for weight in part]) for chain, part in _alike(chain_of)]
        self.sizes = [len(stack.weights) for stack in self.stacks]
        self.weights = [weight for stack in self.stacks for weight in stack.weights]
        self.pace = _gather_pace([saved[weight] for weight in self.weights], self.weights[0])
        self.samples = gather([saved[weight]['samples'] for weight in self.weights], self.weights[0])
        self.gains = self.pace.response.reciprocal()  # the latest factor on each main factor's gradient
        self.entries = dict(zip(self.weights, self._views()))
        self.shown: Shown | None = None
        self.is_warming_up = False  # whether the latest step's rate was a new high
        for stack in self.stacks:
            for weight in stack.weights:
                marks.follow(weight, self.entries[weight]['input_frame'])
                _conform(optimizer.state.get(weight, {}), weight, stack.chain)

    def show(self, optimizer: Optimizer, learn: bool) -> None:
        """Hand the main factors over. With ``learn``, the gradients also go into the frames and the pace."""
        grads = [weight.grad for weight in self.weights]
        gradients = self._stacked(grads)
        whitened = self._learn(optimizer, gradients) if learn else self._whiten(gradients)
        main_gradients = []
        for stack, rows, gains in zip(self.stacks, whitened, self.gains.view(-1, 1, 1, 1, 1).split(self.sizes)):
            unscaled = stack.frames.as_mains(rows)
            main_gradients.append(stack.empty_mains())
            torch.mul(unscaled, gains, out=main_gradients[-1].view(unscaled.shape))
        mains = [stack.empty_mains() for stack in self.stacks]
        before = [stack.mains for stack in self.stacks]
        torch._foreach_copy_(mains, before)
        dtype = self.weights[0].dtype
        if dtype != mains[0].dtype:  # The move is measured from what the optimizer saw.
            mains = [stack.to(dtype) for stack in mains]
            before = [stack.to(before[0].dtype) for stack in mains]
        self.shown = Shown([weight.data for weight in self.weights], grads, gradients, main_gradients, before)
        given = _layers(stack.to(dtype) for stack in main_gradients)
        for weight, main, grad, main_gradient in zip(self.weights, _layers(mains), grads, given):
            weight.data = main
            weight.grad = None if grad is None else main_gradient

    def hide(self, optimizer: Optimizer, whole_step: bool) -> None:
        """Give the Parameters their weights back, moved as the optimizer has moved the main factors.

        Args:
            optimizer: The optimizer that has moved them.
            whole_step: Whether the move is all of a step. The parts of a line search must add up, and stay as they are.
        """
        shown = self.shown
        if shown is None:
            return
        self.shown = None
        after = [weight.data for weight in self.weights]
        for weight, data, grad in zip(self.weights, shown.data, shown.grads):
            zeroed = weight.grad is None  # A step may end with `zero_grad`.
            weight.data = data
            weight.grad = None if zeroed else grad
        steps = [stack.empty_mains() for stack in self.stacks]
        torch._foreach_copy_(_layers(steps), after)
        del after
        torch._foreach_sub_(steps, shown.before)
        if whole_step:
            self._look_ahead(optimizer, steps, shown)
            steps = moves.orthogonalise(steps, [stack.chain.output_block for stack in self.stacks])
            self._add_decay(optimizer, steps, shown)
            _undo_if_skipped(optimizer, steps)
        torch._foreach_add_([stack.mains for stack in self.stacks], steps)
        changes = [stack.in_weight_layout(stack.frames.product(step)) for stack, step in zip(self.stacks, steps)]
        # The frames mix entries. One whose own gradient is zero may be pruned or frozen, and must stay.
        masks = shown.gradients
        torch._foreach_sign_(masks)
        torch._foreach_abs_(masks)
        torch._foreach_mul_(changes, masks)
        torch._foreach_add_(self.weights, _layers(changes))

    def _stacked(self, grads: list[Tensor | None]) -> list[Tensor]:
        """A copy of the weights' gradients, in which a missing one is zero."""
        gradients = [stack.empty_weights() for stack in self.stacks]
        sources = [torch.zeros_like(weight) if grad is None else grad for weight, grad in zip(self.weights, grads)]
        torch._foreach_copy_(_layers(gradients), sources)
        return gradients

    def _whiten(self, gradients: list[Tensor], sample_weights: Sequence[Tensor] = ()) -> list[Tensor]:
        """The gradients' patches through the input frames. With weights, the patches are sampled on the way."""
        whitened = []
        for index, (stack, gradient) in enumerate(zip(self.stacks, gradients)):
            rows = stack.frames.patch_rows(gradient)
            if sample_weights:
                stack.sample(rows, sample_weights[index])
            whitened.append(stack.frames.taper(rows @ stack.frames.inputs))
        return whitened

    def _learn(self, optimizer: Optimizer, gradients: list[Tensor]) -> list[Tensor]:
        """Take the gradients into the frames, the pace and the gains, and whiten them."""
        scaled_lengths = _lengths(gradients)
        valid = (scaled_lengths > 0) & (scaled_lengths < torch.inf)
        lengths = scaled_lengths
        # AMP leaves unscaling and skipping to a fused optimizer, through these two attributes.
        if (overflow := getattr(optimizer, 'found_inf', None)) is not None:
            valid &= overflow.to(valid.device) == 0
        if (loss_scale := getattr(optimizer, 'grad_scale', None)) is not None:
            lengths = lengths / loss_scale.to(lengths.device)

        refits, samples = rule.schedule(self.step)
        if refits:
            for stack, counts in zip(self.stacks, self.samples.split(self.sizes)):
                stack.refit(counts)
        sample_weights: Sequence[Tensor] = ()
        if samples:
            self.samples.add_(valid)
            sample_weights = rule.weight_of(self.samples, valid).split(self.sizes)
        whitened = self._whiten(gradients, sample_weights)
        if samples:
            there_and_back = [rows @ stack.frames.inputs for stack, rows in zip(self.stacks, whitened)]
            weights = rule.weight_of(self.samples, valid, rule.RESPONSE_DECAY)
            rule.average(self.pace.response, _lengths(there_and_back) / scaled_lengths, weights)

        rate = groups.rate_in_force(optimizer, self.entries)
        self.is_warming_up = rate > self.base_rate
        self.base_rate = max(self.base_rate, rate)
        self.pace.observe(lengths, valid)
        self.gains = self.pace.gains(lengths, self.base_rate)
        self.step += 1
        return whitened

    def _look_ahead(self, optimizer: Optimizer, steps: list[Tensor], shown: Shown) -> None:
        balls = groups.heavy_balls(optimizer)
        chosen = [i for i, weight in enumerate(self.weights) if weight in balls and shown.grads[i] is not None]
        if not chosen:
            return
        layers = map(_layers, (steps, shown.before, shown.main_gradients))
        own_steps, mains, gradients = ([each[index] for index in chosen] for each in layers)
        rule.look_ahead(own_steps, mains, gradients, [balls[self.weights[index]] for index in chosen])

    def _add_decay(self, optimizer: Optimizer, steps: list[Tensor], shown: Shown) -> None:
        """Add what the optimizer's decay lacks. In a warm-up, the short steps could not make up for it."""
        if self.is_warming_up:
            return
        moved = [weight for weight, grad in zip(self.weights, shown.grads) if grad is not None]
        lacking = decay.lacking(optimizer, marks.bounds(moved), self.base_rate)
        shares = [lacking.get(weight, 0.0) for weight in self.weights]
        if len(set(shares)) > 1:
            torch._foreach_sub_(_layers(steps), torch._foreach_mul(_layers(shown.before), shares))
        elif shares[0]:  # The usual case needs no view of each layer.
            torch._foreach_add_(steps, shown.before, alpha=-shares[0])

    def _views(self) -> Iterator[Entry]:
        """Each layer's part of the state, for the optimizer to save."""
        tensors = {
            'main': _layers(stack.mains for stack in self.stacks),
            'input_frame': _layers(stack.frames.inputs for stack in self.stacks),
            'input_covariance': _layers(stack.covariances for stack in self.stacks),
            'samples': self.samples,
            **vars(self.pace),
        }
        for index in range(len(self.weights)):
            yield cast(Entry, {name: values[index] for name, values in tensors.items()})


def _alike(chain_of: Mapping[Tensor, Chain]) -> Iterator[tuple[Chain, list[Tensor]]]:
    """The weights of each stack."""
    alike = collections.defaultdict(list)
    for weight, chain in chain_of.items():
        alike[chain].append(weight)
    for chain, weights in alike.items():
        count = max(1, STACK_NUMEL // chain.weight_numel)
        for start in range(0, len(weights), count):
            yield chain, weights[start : start + count]


def _undo_if_skipped(optimizer: Optimizer, steps: list[Tensor]) -> None:
    """A fused optimizer skips a step that has overflowed by itself, and what the rule has added must go too."""
    if (overflow := getattr(optimizer, 'found_inf', None)) is not None:
        skipped = overflow.to(steps[0].device) != 0
        for step in steps:
            step.masked_fill_(skipped, 0)


def _gather_pace(entries: list[Entry], weight: Tensor) -> rule.Pace:
    names = [field.name for field in dataclasses.fields(rule.Pace)]
    saved = cast(list[Mapping[str, Tensor]], entries)
    return rule.Pace(**{name: gather([entry[name] for entry in saved], weight) for name in names})


def _layers(stacks: Iterable[Tensor]) -> list[Tensor]:
    """A view of each layer in the stacks."""
    return [layer for stack in stacks for layer in stack.unbind()]


def _lengths(stacks: list[Tensor]) -> Tensor:
    return torch.stack(torch._foreach_norm(_layers(stacks)))


def _conform(state: dict[str, object], weight: Tensor, chain: Chain) -> None:
    """State that an optimizer made for the weight itself, as Adagrad does when it is built, is cut into patches."""
    for name, value in state.items():
        if isinstance(value, Tensor) and value.shape == weight.shape != chain.shapes[1]:
            frames = Frames.identity(chain, weight)
            patches = frames.as_mains(frames.patch_rows(value[None]))
            state[name] = patches.reshape(chain.shapes[1]).contiguous()
