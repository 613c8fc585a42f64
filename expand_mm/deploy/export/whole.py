"""The usual graph: from an image of any size to its final boxes or mask."""

from __future__ import annotations

from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor, nn

from ...nets.tiling import Maps, Tiling
from ...support.errors import ExpandError
from ..predictors.trained import Trained
from .heads import decoder_of
from .preparing import Preparation
from .resizing import box_factors
from .segmentors import Logits
from .sliding import slide
from .tile_loop import TileLoop

# The logits are enlarged towards the image's size only up to this many values. From there, the labels are.
MOST_LOGITS = 2**19


class WholeDetector(nn.Module):
    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.model = trained.model
        self.decoder = decoder_of(self.model)
        self.prepare = Preparation(trained)
        self.canvas = torch.tensor(canvas_of(self.prepare) * 2).float()
        self.outputs = {name: {0: 'detections'} for name in ('boxes', 'scores', 'labels')}
        self.tiling: Tiling | None = getattr(self.model, 'tiling', None)
        self.loop = None
        if self.tiling is not None:
            self.loop = TileLoop(_FlatCores(self.model), (self.tiling.tile, self.tiling.tile), is_fixed=True)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, own, scaled = self.prepare(image)
        x = x.view([int(side) for side in x.shape])  # The sizes are fixed from here on.
        maps = self.tiling.run(self._cores, x) if self.tiling else self.model(x, mode='tensor')
        decoded = self.decoder.decode(maps)
        scores = self.decoder.candidates(decoded, maps)
        boxes = decoded.boxes[0]
        if self.decoder.clips:
            boxes = torch.minimum(boxes.clamp(min=0), self.canvas)
        boxes = boxes / box_factors(self.prepare.geometry.scaling, own, scaled)
        least = self.decoder.cfg.get('min_bbox_size', -1)
        if least >= 0:
            scores = scores * ((boxes[:, 2:] - boxes[:, :2]).min(1, keepdim=True).values > least)
        return self._suppress(boxes, scores)

    def _cores(self, tiles: Tensor) -> Maps:
        assert self.loop is not None
        flat = self.loop(tiles)
        levels = self.decoder.head.prior_generator.num_levels
        return [flat[start : start + levels] for start in range(0, len(flat), levels)]

    def _suppress(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        most = self.decoder.max_boxes
        iou = torch.tensor([self.decoder.cfg.nms.iou_threshold])
        kept = _Suppression.apply(boxes[None], scores.T[None], torch.tensor([most]), iou)
        labels = kept[:, 1]
        places = kept[:, 2]
        scores = scores.flatten()[places * scores.shape[1] + labels]
        # TensorRT's TopK needs a fixed count above zero, so losers fill the list up.
        best, order = torch.cat([scores, torch.full((most,), -1.0)]).topk(most)
        count: Any = torch._shape_as_tensor(scores)[0]
        order = order[:count]
        return boxes[places[order]], best[:count], labels[order]


class _FlatCores(nn.Module):
    def __init__(self, detector: BaseModel) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, tiles: Tensor) -> list[Tensor]:
        return [level for kind in self.detector.core_maps(tiles) for level in kind]


class _ListedLogits(Logits):
    def forward(self, x: Tensor) -> list[Tensor]:  # type: ignore[override]
        return [super().forward(x)]


class WholeSegmentor(nn.Module):
    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.logits = Logits(trained.model)
        self.prepare = Preparation(trained)
        self.outputs = {'mask': {0: 'height', 1: 'width'}}
        self.loop = None
        if self.logits.slides:
            self.loop = TileLoop(_ListedLogits(trained.model), self.logits.window, is_fixed=False)

    def forward(self, image: Tensor) -> Tensor:
        x, own, scaled = self.prepare(image)
        logits = self._of_input(x)
        fine = self.fine_shape(own, scaled)
        logits = self.logits.resize(logits[:, :, : scaled[0], : scaled[1]], fine[0], fine[1])
        return enlarge_labels(logits[0].argmax(0), own)

    def _of_input(self, x: Tensor) -> Tensor:
        loop = self.loop
        if loop is None:
            return self.logits(x)
        return slide(lambda tiles: loop(tiles)[0], x, self.logits.window, self.logits.stride)

    def fine_shape(self, own: Tensor, scaled: Tensor) -> Tensor:
        """Where the best class is taken. At a photo's size, all classes' logits would take gigabytes."""
        pixels = (scaled[0] * scaled[1]).clamp(min=MOST_LOGITS // self.logits.classes)
        factor = (pixels.float() / (own[0] * own[1])).sqrt().clamp(max=1)
        return (own * factor + 0.5).long().clamp(min=1)


def enlarge_labels(labels: Tensor, shape: Any) -> Tensor:
    """Each new pixel takes the old one under its centre. The rows come last, since whole rows are quick to copy."""
    old = torch._shape_as_tensor(labels)
    for dim in (1, 0):
        labels = labels.index_select(dim, (2 * torch.arange(shape[dim]) + 1) * old[dim] // (2 * shape[dim]))
    return labels


def canvas_of(prepare: Preparation) -> tuple[int, int]:
    if prepare.geometry.canvas is None:
        raise ExpandError('export needs a detector with one input size: a Resize without keep_ratio, or a Pad')
    return prepare.geometry.canvas


class _Suppression(torch.autograd.Function):
    """ONNX's NMS, which gives rows of image, class and box. Tracing needs only the shape of its result."""

    @staticmethod
    def forward(context: object, *inputs: Tensor) -> Tensor:
        return torch.zeros(2, 3, dtype=torch.long)

    @staticmethod
    def symbolic(graph: Any, *inputs: torch.Value) -> torch.Value:
        return graph.op('NonMaxSuppression', *inputs, graph.op('Constant', value_t=torch.zeros(1)))
