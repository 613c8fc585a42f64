"""Turning the moves that an optimizer made on main factors into the moves that the chains take."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from . import fitting
from .groups import HeavyBall

# Grouped convs have very many small blocks. From this count, they are fitted apart, and not padded to the large ones.
SMALL_BLOCK = 16
MANY_BLOCKS = 32


def look_ahead(moves: list[Tensor], mains: list[Tensor], gradients: list[Tensor], balls: Sequence[HeavyBall]) -> None:
    """Make each move of SGD with classical momentum the one that Nesterov's would have been, in place.

    The first is ``-rate * buffer``, and the second ``-rate * (momentum * buffer + gradient + decay * main)``.
    It overwrites ``gradients``.
    """
    torch._foreach_mul_(moves, [ball.momentum for ball in balls])
    torch._foreach_mul_(gradients, [ball.rate for ball in balls])
    torch._foreach_sub_(moves, gradients)
    if any(ball.decay for ball in balls):
        torch._foreach_sub_(moves, torch._foreach_mul(mains, [ball.rate * ball.decay for ball in balls]))


def orthogonalise(moves: Sequence[Tensor], block_sizes: Sequence[int]) -> list[Tensor]:
    """Each stack of moves through its output frames, which act on blocks of so many outputs.

    A block of one output, as in a depthwise conv, is orthogonal already.
    """
    blocks = {
        index: move.view(-1, size, move[0, 0].numel())
        for index, (move, size) in enumerate(zip(moves, block_sizes))
        if size > 1
    }
    small = {index: block for index, block in blocks.items() if block.shape[1] <= SMALL_BLOCK}
    batches = [blocks]
    if sum(map(len, small.values())) >= MANY_BLOCKS:
        batches = [small, {index: block for index, block in blocks.items() if index not in small}]
    turned = list(moves)
    for batch in filter(None, batches):
        for (index, block), frames in zip(batch.items(), _output_frames(list(batch.values()))):
            turned[index] = torch.bmm(frames, block).view(moves[index].shape)
    return turned


def _output_frames(blocks: Sequence[Tensor]) -> list[Tensor]:
    """Fit the frames of many stacks in one batch, each padded with zeros to the largest."""
    counts = [len(block) for block in blocks]
    sizes = [block.shape[1] for block in blocks]
    grams = blocks[0].new_zeros(sum(counts), max(sizes), max(sizes))
    for block, padded, size in zip(blocks, grams.split(counts), sizes):
        torch.bmm(block, block.mT, out=padded[:, :size, :size])
    frames = fitting.output_frames(grams).split(counts)
    return [padded[:, :size, :size] for padded, size in zip(frames, sizes)]
