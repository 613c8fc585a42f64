"""mmseg's sliding window for an input of any size, in operations that a trace keeps free."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Axis:
    """The windows along one side. The last one ends where the input does.

    It works on the middle axis of ``[planes, length, other]``, since onnxruntime picks from the last one slowly.
    """

    length: Any  # a tensor, which serves as a size
    window: int
    stride: int

    @property
    def side(self) -> Any:
        return self.length.clamp(max=self.window)

    @property
    def count(self) -> Any:
        return (self.length - self.side + self.stride - 1) // self.stride + 1

    def start_of(self, windows: Tensor) -> Tensor:
        return torch.minimum(windows * self.stride, self.length - self.side)

    def cut(self, planes: Tensor) -> Tensor:
        """The windows' pixels, one window after the other."""
        pixels = self.start_of(torch.arange(self.count))[:, None] + torch.arange(self.side)
        return planes.index_select(1, pixels.flatten())

    def join(self, planes: Tensor) -> Tensor:
        """The inverse of ``cut``. A pixel gets the mean of its windows."""
        pixels = torch.arange(self.length)
        regular = [pixels // self.stride - back for back in range(math.ceil(self.window / self.stride))]
        last = torch.zeros_like(pixels) + self.count - 1
        total = torch.zeros(())
        covers = torch.zeros(())
        for windows in (*regular, last):
            offsets = pixels - self.start_of(windows)
            is_inside = (offsets >= 0) & (offsets < self.side) & (windows >= 0)
            if windows is not last:
                is_inside = is_inside & (windows < last)
            weights = is_inside.float()[:, None]
            total = total + planes.index_select(1, (windows * self.side + offsets) * is_inside.long()) * weights
            covers = covers + weights
        return total / covers


def slide(network: Callable[[Tensor], Tensor], x: Tensor, window: tuple[int, int], stride: tuple[int, int]) -> Tensor:
    """The logits of one image. ``window`` and ``stride`` are a height and a width."""
    shape = torch._shape_as_tensor(x)
    rows = Axis(shape[2], window[0], stride[0])
    columns = Axis(shape[3], window[1], stride[1])
    bands = rows.cut(x[0]).transpose(1, 2)
    grid = columns.cut(bands).reshape(3, columns.count, columns.side, rows.count, rows.side)
    logits = network(grid.permute(3, 1, 0, 4, 2).reshape(-1, 3, rows.side, columns.side))
    grid = logits.reshape(rows.count, columns.count, -1, rows.side, columns.side).permute(2, 1, 4, 0, 3)
    bands = columns.join(grid.reshape(-1, columns.count * columns.side, rows.count * rows.side))
    return rows.join(bands.transpose(1, 2))[None]
