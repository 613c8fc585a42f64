"""Each dense head's boxes and scores before NMS, with the shapes fixed: what the head would drop scores zero."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

# `[places, 4]` and `[places, classes]`
Candidates = tuple[Tensor, Tensor]


def yolo_v3(head: Any, outputs: Any, canvas: tuple[int, int]) -> Candidates:
    (maps,), cfg = outputs, head.test_cfg
    levels = [_rows([level], head.num_attrib) for level in maps]
    strides = torch.cat([torch.full((len(level), 1), stride) for level, stride in zip(levels, head.featmap_strides)])
    rows = torch.cat(levels)
    offsets, objectness = torch.cat([rows[:, :2].sigmoid(), rows[:, 2:4]], 1), rows[:, 4:5].sigmoid()
    scores = _best(rows[:, 5:].sigmoid() * (objectness >= cfg.get('conf_thr', -1)), cfg)
    return head.bbox_coder.decode(torch.cat(_priors(head, maps)), offsets, strides), scores * objectness


def yolox(head: Any, outputs: Any, canvas: tuple[int, int]) -> Candidates:
    logits, offsets, objectness = outputs
    scores = _rows(logits, head.cls_out_channels).sigmoid()
    best, label = scores.max(1, keepdim=True)
    best = best * _rows(objectness, 1).sigmoid()
    boxes = head._bbox_decode(torch.cat(_priors(head, logits, with_stride=True)), _rows(offsets, 4)[None])[0]
    return boxes, best * (best >= head.test_cfg.score_thr) * (label == torch.arange(head.cls_out_channels))


def rtmdet(head: Any, outputs: Any, canvas: tuple[int, int]) -> Candidates:
    logits, distances = outputs
    scores = torch.cat([_best(_rows([level], head.cls_out_channels).sigmoid(), head.test_cfg) for level in logits])
    points, sides = torch.cat(_priors(head, logits)), _rows(distances, 4)
    boxes = torch.cat([points - sides[:, :2], points + sides[:, 2:]], 1).clamp(min=0)
    return torch.minimum(boxes, torch.tensor(canvas[::-1] * 2).float()), scores


DECODERS: dict[str, Callable[[Any, Any, tuple[int, int]], Candidates]] = {
    'YOLOV3Head': yolo_v3,
    'YOLOXHead': yolox,
    'RTMDetHead': rtmdet,
    'RTMDetSepBNHead': rtmdet,
}


def _rows(maps: Sequence[Tensor], width: int) -> Tensor:
    return torch.cat([level.permute(0, 2, 3, 1).reshape(-1, width) for level in maps])


def _priors(head: Any, maps: Sequence[Tensor], **options: Any) -> list[Tensor]:
    sizes = [(int(level.shape[2]), int(level.shape[3])) for level in maps]
    return head.prior_generator.grid_priors(sizes, device='cpu', **options)


def _best(scores: Tensor, cfg: Any) -> Tensor:
    scores = scores * (scores > cfg.get('score_thr', 0))
    if not 0 < cfg.get('nms_pre', -1) < scores.numel():
        return scores
    kept, places = scores.flatten().topk(cfg.nms_pre)
    return torch.zeros_like(scores).flatten().scatter(0, places, kept).view(scores.shape)
