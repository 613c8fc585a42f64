"""A config's test pipeline and data preprocessor as tensor operations, so that the graph takes an image as it is."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import TRANSFORMS
from torch import Tensor, nn

from ..data.loading import Window
from ..errors import ExpandError
from ..settings.keys import type_name

NO_EFFECT = ('LoadAnnotations', 'MaskValues', 'PackDetInputs', 'PackSegInputs')


class Preparation(nn.Module):
    """Sizes are tensors of height and width, so that a trace keeps them free."""

    def __init__(self, pipeline: list[Any], preprocessor: Any) -> None:
        super().__init__()
        self.window = Window.of(pipeline)
        if self.window:  # It stands for the steps up to Normalize.
            pipeline = [
                {'type': 'LoadImageFromFile'},
                *pipeline[list(map(type_name, pipeline)).index('Normalize') + 1 :],
            ]
        steps = [step for step in pipeline if type_name(step) not in NO_EFFECT]
        names, built = list(map(type_name, steps)), list(map(TRANSFORMS.build, steps))
        if names not in [['LoadImageFromFile', 'Resize', 'Pad'][:count] for count in (1, 2, 3)]:
            raise ExpandError(f'export takes a test pipeline that loads, resizes and pads; this one has {names}')
        self.resize, self.pad = [*built[1:], None, None][:2]
        if built[0].color_type != 'color' or (self.resize and not self.resize.scale):
            raise ExpandError('export needs colour images, and a Resize that has a scale')
        if self.resize and self.resize.interpolation not in ('area', 'bilinear'):
            raise ExpandError(f"export resizes by 'bilinear' or 'area'; got {self.resize.interpolation!r}")
        self.is_rgb = getattr(preprocessor, '_channel_conversion', getattr(preprocessor, 'channel_conversion', False))
        self.mean, self.std = (
            getattr(preprocessor, name, torch.tensor(rest)) for name, rest in (('mean', 0), ('std', 1))
        )
        if hasattr(preprocessor, 'test_cfg'):  # A segmentor's other padding is for training alone.
            padding = preprocessor.test_cfg or {}
        else:
            padding = {'size_divisor': getattr(preprocessor, 'pad_size_divisor', 1)}
        self.divisor, self.at_least = padding.get('size_divisor') or 1, padding.get('size') or (0, 0)
        self.pad_value = getattr(preprocessor, 'pad_value', getattr(preprocessor, 'pad_val', 0))

    def canvas(self) -> tuple[int, int] | None:
        """The height and width that every image has after the pipeline, if they are always the same."""
        if self.pad and self.pad.size:
            return self.pad.size[1], self.pad.size[0]
        if self.resize and (self.pad.pad_to_square if self.pad else not self.resize.keep_ratio):
            width, height = self.resize.scale
            if not self.pad or width == height:
                return height, width
        return None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The network's input, the image's size, and the size of the part of the input that shows it."""
        size = torch._shape_as_tensor(image)[:2]
        x, scaled = (image if self.is_rgb else image.flip(2)).permute(2, 0, 1).float(), size
        if self.window:
            x = (x - self.window.low) / self.window.step
        if self.resize:
            scaled = torch.tensor(self.resize.scale[::-1])
            if self.resize.keep_ratio:
                ratio = torch.minimum(scaled.max().double() / size.max(), scaled.min().double() / size.min())
                scaled = (size.double() * ratio + 0.5).long()
            x = _resize(x, size, scaled, self.resize.interpolation, rounds=self.window is None)
        shown = scaled
        if self.pad:
            if (canvas := self.canvas()) is None:
                raise ExpandError('export needs a Pad that has a size, or that pads a square scale to a square')
            colour = torch.tensor(self.pad.pad_val['img']).float().view(-1, 1, 1)
            colour, shown = colour.flip(0) if self.is_rgb else colour, torch.tensor(canvas)
            x = _pad(x - colour, shown - scaled, 0) + colour
        padded = (torch.maximum(shown, torch.tensor(self.at_least)) + self.divisor - 1) // self.divisor * self.divisor
        return _pad((x - self.mean) / self.std, padded - shown, self.pad_value)[None], size, scaled


def _resize(x: Tensor, size: Tensor, target: Any, interpolation: str, rounds: bool = True) -> Tensor:
    """As OpenCV does it, to within its rounding. ONNX has no resizing by area, so that is two matrix products."""
    if interpolation == 'bilinear':
        resized = F.interpolate(x[None], (target[0], target[1]), mode='bilinear')[0]
        return (resized + 0.5).floor() if rounds else resized
    rows, columns = (_coverage(size[axis], target[axis], (size >= target).all()) for axis in (0, 1))
    resized = rows @ x @ columns.T
    if not rounds:
        return resized
    halving = (size == 2 * target).all().float()  # Only then does OpenCV round halves up.
    return (resized + 0.1 * halving).round()


def _coverage(source: Any, target: Any, shrinks: Tensor) -> Tensor:
    """The share of each new pixel that each old one covers. If either side grows, OpenCV takes two old ones at most."""
    starts, pixels = torch.arange(target)[:, None] * source, torch.arange(source)
    whole = torch.minimum(starts + source, (pixels + 1) * target) - torch.maximum(starts, pixels * target)
    return torch.where(shrinks, whole.float().clamp(min=0) / source, _enlargement(source, target))


def _enlargement(source: Any, target: Any) -> Tensor:
    """In OpenCV's own float64 steps, since their rounding decides which old pixel a new one on a boundary takes."""
    growth = target.double() / source.double()
    new = torch.arange(target)[:, None].double()
    first = (new * (torch.ones_like(growth) / growth)).floor()
    beyond = (new + 1 - (first + 1) * growth).float().clamp(min=0)
    of_second = beyond - beyond.floor()
    old = torch.arange(source)
    second = torch.minimum(first.long() + 1, source - 1)
    return (old == first.long()) * (1 - of_second) + (old == second) * of_second


def _pad(x: Tensor, amount: Any, value: float) -> Tensor:
    return F.pad(x, (0, amount[1], 0, amount[0]), value=value)
