"""Step 4 of the rule for many layers at once, in as few batches as their sizes allow."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from . import rule

# Grouped convs have very many small blocks. From this count, they are fitted apart, and not padded to the large ones.
SMALL_BLOCK = 16
MANY_BLOCKS = 32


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
    frames = rule.output_frames(grams).split(counts)
    return [padded[:, :size, :size] for padded, size in zip(frames, sizes)]
