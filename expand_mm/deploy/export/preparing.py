"""A config's test pipeline and data preprocessor as tensor operations, so that the graph takes an image as it is."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.geometry import Geometry
from ...images.scaling import Size
from ...support.errors import ExpandError
from ..predictors.trained import Trained
from .resizing import INTERPOLATIONS, resize, scaled_size


class Normalisation(nn.Module):
    """What the model's data preprocessor does to a batch of RGB images."""

    def __init__(self, preprocessor: nn.Module) -> None:
        super().__init__()
        # mmdet's and mmseg's names differ.
        self.takes_rgb = any(getattr(preprocessor, name, 0) for name in ('_channel_conversion', 'channel_conversion'))
        self.mean: Tensor = getattr(preprocessor, 'mean', torch.zeros(3, 1, 1)).expand(3, 1, 1)
        self.std: Tensor = getattr(preprocessor, 'std', torch.ones(3, 1, 1)).expand(3, 1, 1)
        self.pad_value = float(getattr(preprocessor, 'pad_value', getattr(preprocessor, 'pad_val', 0)))
        padding = {'size_divisor': getattr(preprocessor, 'pad_size_divisor', 1)}
        if hasattr(preprocessor, 'test_cfg'):  # A segmentor's other padding is for training alone.
            padding = getattr(preprocessor, 'test_cfg') or {}  # noqa: B009
        self.divisor: int = padding.get('size_divisor') or 1
        self.at_least = torch.tensor(padding.get('size') or (0, 0))

    @property
    def pad_colour(self) -> tuple[float, float, float]:
        """The red, green and blue that come out as the padding's value."""
        values = (self.pad_value * self.std + self.mean).flatten().tolist()
        red, green, blue = values if self.takes_rgb else values[::-1]
        return red, green, blue

    def padded(self, shape: Tensor) -> Tensor:
        """The height and width that the preprocessor pads these to."""
        return (torch.maximum(shape, self.at_least) + self.divisor - 1) // self.divisor * self.divisor

    def padded_size(self, size: Size) -> Size:
        height, width = self.padded(torch.tensor(size[::-1])).tolist()
        return width, height

    def forward(self, images: Tensor) -> Tensor:
        if not self.takes_rgb:
            images = torch.cat([images[:, 2:3], images[:, 1:2], images[:, 0:1]], 1)
        return (images - self.mean[None]) * self.std[None].reciprocal()


class Preparation(nn.Module):
    """Shapes are tensors of height and width, so that a trace keeps them free."""

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.window = trained.facts.window
        self.geometry = Geometry.of(trained.pipeline)
        self.normalise = Normalisation(trained.model.data_preprocessor)
        scaling = self.geometry.scaling
        if scaling and scaling.interpolation not in INTERPOLATIONS:
            raise ExpandError(f"export resizes by 'bilinear' or 'area'; got {scaling.interpolation!r}")

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The network's input, the image's shape, and the shape of the part of the input that shows it."""
        image = image.float()  # before all else, as TensorRT wants
        own = torch._shape_as_tensor(image)[:2]
        scaled = own
        if self.window:
            image = (image - self.window.low) / self.window.step
        if scaling := self.geometry.scaling:
            scaled = scaled_size(scaling, own)
            image = resize(image, own, scaled, scaling, rounds=self.window is None)
        x = image.permute(2, 0, 1)[None]
        shown = scaled
        if self.geometry.pad_colour and self.geometry.canvas:
            colour = torch.tensor(self.geometry.pad_colour).view(3, 1, 1)
            shown = torch.tensor(self.geometry.canvas[::-1])
            x = pad(x - colour, shown - scaled, 0) + colour
        return pad(self.normalise(x), self.normalise.padded(shown) - shown, self.normalise.pad_value), own, scaled


def pad(x: Tensor, amount: Any, value: float) -> Tensor:
    """At the bottom and the right."""
    return F.pad(x, (0, amount[1], 0, amount[0]), value=value)
