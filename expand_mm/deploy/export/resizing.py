"""OpenCV's resizing as ONNX operations. A shape is a tensor of height and width, and an image has its channels last."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...images.scaling import Scaling

INTERPOLATIONS = ('bilinear', 'area')
# Usual ratios give many exact halves, which each runtime's float error would round in its own way.
PAST_HALF = 0.01


def scaled_size(scaling: Scaling, own: Tensor) -> Tensor:
    """As ``Scaling.of``."""
    size = torch.tensor(scaling.size[::-1])
    if scaling.mode == 'stretch':
        return size
    if scaling.mode == 'fit':
        size = _times(own, _fit_factor(scaling, own))
    return _times(own, torch.minimum(size.max().double() / own.max(), size.min().double() / own.min()))


def box_factors(scaling: Scaling | None, own: Tensor, scaled: Tensor) -> Tensor:
    """As ``Scaling.factors``, for a box's four sides."""
    if scaling and scaling.mode == 'fit':
        return _fit_factor(scaling, own).float()
    return (scaled.float() / own)[[1, 0, 1, 0]]


def _fit_factor(scaling: Scaling, own: Tensor) -> Tensor:
    return (torch.tensor(scaling.size[::-1]).double() / own).min()


def _times(own: Tensor, factor: Tensor) -> Tensor:
    return (own.double() * factor + 0.5).long().clamp(min=1)


def resize(image: Tensor, own: Tensor, target: Tensor, scaling: Scaling, rounds: bool = True) -> Tensor:
    """To within OpenCV's rounding. With ``rounds``, to whole grey levels."""
    if scaling.interpolation == 'bilinear':
        resized = _Bilinear.apply(image, torch.cat([target, torch.tensor([3])]))
        return (resized + 0.5 + PAST_HALF).floor() if rounds else resized
    shrinks = (own >= target).all()
    longest = max(scaling.size)
    width: Any = target[1]
    shorter = _by_area(image, own[0], target[0], shrinks, longest)
    # A matrix is far quicker to transpose than an image with its channels.
    resized = _by_area(shorter.T, own[1], target[1], shrinks, longest).reshape(width, 3, -1).permute(2, 0, 1)
    if not rounds:
        return resized
    halving = (own == 2 * target).all().float()  # Only then does OpenCV round halves up.
    return (resized + 0.1 * halving).round()


class _Bilinear(torch.autograd.Function):
    """ONNX's Resize takes the channels last as they are. torch's own would first transpose the large image."""

    @staticmethod
    def forward(context: object, image: Tensor, shape: Tensor) -> Tensor:
        planes = F.interpolate(image.permute(2, 0, 1)[None], shape[:2].tolist(), mode='bilinear')
        return planes[0].permute(1, 2, 0)

    @staticmethod
    def symbolic(graph: Any, image: torch.Value, shape: torch.Value) -> torch.Value:
        first_axis = graph.op('Constant', value_t=torch.tensor([0]))
        batch_shape = graph.op('Concat', graph.op('Constant', value_t=torch.tensor([1])), shape, axis_i=0)
        absent = graph.op('prim::Constant')
        absent.setType(torch._C.OptionalType.ofTensor())
        batch = graph.op('Unsqueeze', image, first_axis)
        resized = graph.op('Resize', batch, absent, absent, batch_shape, mode_s='linear')
        return graph.op('Squeeze', resized, first_axis).setType(image.type().with_sizes([None, None, 3]))


def _by_area(image: Tensor, source: Tensor, target: Tensor, shrinks: Tensor, longest: int) -> Tensor:
    """Along the first axis, with the others flattened. It is a matrix product, as ONNX has no resizing by area.

    The weights repeat as often as the greatest common divisor of the two lengths. So one small matrix serves that many
    blocks of the image, which saves most of the work on the usual sizes of video.
    """
    counts = torch.arange(1, longest + 1)
    divides = (source % counts == 0) & (target % counts == 0) & shrinks
    blocks: Any = (counts * divides).max().clamp(min=1)
    old: Any = source // blocks
    weights = _coverage(old, target // blocks, shrinks)
    length: Any = target
    return (weights @ image.reshape(blocks, old, -1)).reshape(length, -1)


def _coverage(source: Any, target: Any, shrinks: Tensor) -> Tensor:
    """The share of each new pixel that each old one covers. If either side grows, OpenCV takes two old ones at most."""
    starts = torch.arange(target)[:, None] * source
    pixels = torch.arange(source)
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
