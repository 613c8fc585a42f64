"""The raw graph: the network with its box decoding, for an input of one fixed shape."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...images.scaling import Size
from ...nets.tiling import Tiling
from ..predictors.metadata import Feeding, Suppression, TiledCanvas
from ..predictors.trained import Trained
from .heads import decoder_of
from .preparing import Preparation
from .segmentors import Logits
from .whole import canvas_of


class RawDetector(nn.Module):
    outputs = ('boxes', 'scores')

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.model = trained.model
        self.decoder = decoder_of(self.model)
        self.prepare = Preparation(trained)
        self.tiling: Tiling | None = getattr(self.model, 'tiling', None)
        self.feeding = self._feeding()
        self.padding = _padding(self.prepare, self.feeding.input_size)

    def _feeding(self) -> Feeding:
        geometry = self.prepare.geometry
        canvas = canvas_of(self.prepare)
        suppression = Suppression(
            min_score=self.decoder.min_score,
            best_class_only=self.decoder.best_class_only,
            clip_to=canvas if self.decoder.clips else None,
            iou=self.decoder.cfg.nms.iou_threshold,
            max_boxes=self.decoder.max_boxes,
        )
        colour = geometry.pad_colour or self.prepare.normalise.pad_colour
        if self.tiling is None:
            return Feeding(geometry.scaling, colour, canvas, canvas, suppression=suppression)
        tile = self.tiling.tile
        core = self.tiling.core
        priors = self.model.bbox_head.prior_generator
        levels = tuple(
            (int(stride), int(places)) for (stride, _), places in zip(priors.strides, priors.num_base_priors)
        )
        seen = TiledCanvas(self.prepare.normalise.padded_size(canvas), self.prepare.normalise.pad_colour, levels)
        return Feeding(geometry.scaling, colour, (tile, tile), (core, core), self.tiling.margin, suppression, seen)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        x = self.prepare.normalise(images)
        if self.tiling is not None:
            decoded = self.decoder.decode(self.model.core_maps(x))
            return decoded.boxes + self.tiling.margin, decoded.scores
        if any(self.padding):
            x = F.pad(x, self.padding, value=self.prepare.normalise.pad_value)
        decoded = self.decoder.decode(self.model(x, mode='tensor'))
        return decoded.boxes, decoded.scores


class RawSegmentor(nn.Module):
    outputs = ('logits',)

    def __init__(self, trained: Trained, image_size: Size) -> None:
        """``image_size`` is the input's, for a model that takes whole images as they are."""
        super().__init__()
        self.logits = Logits(trained.model)
        self.prepare = Preparation(trained)
        self.feeding = self._feeding(image_size)

    def _feeding(self, image_size: Size) -> Feeding:
        scaling = self.prepare.geometry.scaling
        colour = self.prepare.normalise.pad_colour
        if self.logits.slides:
            return Feeding(scaling, colour, self.logits.window[::-1], self.logits.stride[::-1])
        size = scaling.size if scaling else image_size
        # A portrait image may take two tiles of a landscape input.
        width, height = self.prepare.normalise.padded_size(self.prepare.geometry.canvas or size)
        return Feeding(scaling, colour, (width, height), (width * 3 // 4, height * 3 // 4))

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.prepare.normalise(images))


def _padding(prepare: Preparation, size: Size) -> tuple[int, int, int, int]:
    width, height = prepare.normalise.padded_size(size)
    return 0, width - size[0], 0, height - size[1]


def example_input(feeding: Feeding, batch_size: int) -> Tensor:
    width, height = feeding.input_size
    return torch.zeros(batch_size, 3, height, width)
