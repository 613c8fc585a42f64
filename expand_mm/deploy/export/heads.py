"""Decoding a dense head's maps into boxes and scores, with every shape fixed."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmengine.model import BaseModule
from torch import Tensor

from ...data.head_families import FAMILIES, RTMDET, YOLO_V3, YOLOX, HeadFamily
from ...nets.tiling import Maps
from ...support.errors import ExpandError

# The most items that TensorRT's TopK takes.
MOST_TOP_K = 3840


class Decoded(NamedTuple):
    boxes: Tensor  # [images, places, 4]
    class_scores: Tensor  # [images, places, classes]
    objectness: Tensor | None = None  # [images, places, 1]

    @property
    def scores(self) -> Tensor:
        return self.class_scores if self.objectness is None else self.class_scores * self.objectness


class Decoder(abc.ABC):
    best_class_only = False
    clips = False  # whether the head keeps its boxes inside the input

    def __init__(self, head: BaseModule) -> None:
        self.head = head
        self.cfg = head.test_cfg
        if self.cfg.nms.get('type', 'nms') != 'nms' or self.cfg.nms.get('class_agnostic'):
            raise ExpandError(f'export takes plain NMS within each class; got {dict(self.cfg.nms)}')

    @abc.abstractmethod
    def decode(self, maps: Maps) -> Decoded:
        """With only operations that small runtimes have."""

    @abc.abstractmethod
    def candidates(self, decoded: Decoded, maps: Maps) -> Tensor:
        """The first image's scores, ``[places, classes]``. What the head would drop before NMS scores zero."""

    @property
    def score_thr(self) -> float:
        """A box that scores more than this passes all of the head's thresholds."""
        return float(self.cfg.get('score_thr', 0))

    @property
    def min_score(self) -> float:
        """The one threshold that is nearest to the head's own."""
        return self.score_thr

    @property
    def max_boxes(self) -> int:
        return int(self.cfg.get('max_per_img') or MOST_TOP_K)

    def _priors(self, levels: Sequence[Tensor], **options: bool) -> list[Tensor]:
        """As constants, which a trace would otherwise compute in the graph."""
        sizes = [(int(level.shape[2]), int(level.shape[3])) for level in levels]
        priors = self.head.prior_generator.grid_priors(sizes, device='cpu', **options)
        return [torch.tensor(each.tolist()) for each in priors]

    def _best(self, scores: Tensor) -> Tensor:
        """A higher ``nms_pre`` than TensorRT takes lets all through, which only adds boxes worse than all others."""
        scores = scores * (scores > self.score_thr)
        count = self.cfg.get('nms_pre', -1)
        if not 0 < count < min(int(scores.numel()), MOST_TOP_K + 1):
            return scores
        kept, places = scores.flatten().topk(count)
        return torch.zeros_like(scores).flatten().scatter(0, places, kept).view(scores.shape)


class YoloV3(Decoder):
    def decode(self, maps: Maps) -> Decoded:
        (levels,) = maps
        anchors = self._priors(levels)
        strides = [torch.full((len(own), 1), float(step)) for own, step in zip(anchors, self.head.featmap_strides)]
        corners = torch.cat(anchors)
        rows = _rows(levels, self.head.num_attrib)
        centres = (corners[:, :2] + corners[:, 2:]) / 2 + (rows[:, :, :2].sigmoid() - 0.5) * torch.cat(strides)
        halves = (corners[:, 2:] - corners[:, :2]) / 2 * rows[:, :, 2:4].exp()
        boxes = torch.cat([centres - halves, centres + halves], 2)
        return Decoded(boxes, rows[:, :, 5:].sigmoid(), rows[:, :, 4:5].sigmoid())

    def candidates(self, decoded: Decoded, maps: Maps) -> Tensor:
        assert decoded.objectness is not None
        objectness = decoded.objectness[0]
        return self._best(decoded.class_scores[0] * (objectness >= self.cfg.get('conf_thr', -1))) * objectness

    @property
    def min_score(self) -> float:
        return max(self.cfg.get('conf_thr', 0), 0)


class Yolox(Decoder):
    best_class_only = True

    def decode(self, maps: Maps) -> Decoded:
        logits, offsets, objectness = maps
        priors = torch.cat(self._priors(logits, with_stride=True))
        rows = _rows(offsets, 4)
        centres = rows[:, :, :2] * priors[:, 2:] + priors[:, :2]
        halves = rows[:, :, 2:].exp() * (priors[:, 2:] / 2)
        boxes = torch.cat([centres - halves, centres + halves], 2)
        return Decoded(boxes, _rows(logits, self.head.cls_out_channels).sigmoid(), _rows(objectness, 1).sigmoid())

    def candidates(self, decoded: Decoded, maps: Maps) -> Tensor:
        best, label = decoded.scores[0].max(1, keepdim=True)
        return best * (best >= self.score_thr) * (label == torch.arange(self.head.cls_out_channels))


class Rtmdet(Decoder):
    clips = True

    def decode(self, maps: Maps) -> Decoded:
        logits, distances = maps
        points = torch.cat(self._priors(logits))
        boxes = _rows(distances, 4) * torch.tensor([-1.0, -1, 1, 1]) + torch.cat([points, points], 1)
        return Decoded(boxes, _rows(logits, self.head.cls_out_channels).sigmoid())

    def candidates(self, decoded: Decoded, maps: Maps) -> Tensor:
        places = [int(level.shape[2]) * int(level.shape[3]) for level in maps[0]]
        return torch.cat([self._best(level) for level in decoded.scores[0].split(places)])


DECODERS: dict[HeadFamily, type[Decoder]] = {YOLO_V3: YoloV3, YOLOX: Yolox, RTMDET: Rtmdet}


def decoder_of(model: BaseModule) -> Decoder:
    name = type(getattr(model, 'bbox_head', model)).__name__
    if name not in FAMILIES:
        raise ExpandError(f'export takes detectors with {", ".join(FAMILIES)}, and segmentors; this is a {name}')
    return DECODERS[FAMILIES[name]](model.bbox_head)


def _rows(levels: Sequence[Tensor], width: int) -> Tensor:
    """``[images, places, width]``"""
    return torch.cat([level.permute(0, 2, 3, 1).reshape(int(level.shape[0]), -1, width) for level in levels], 1)
