"""What is known of each family of detection heads, from its config alone.

To add one, give it a record here, and a decoder in ``deploy/export/heads.py``.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..support.configs import Settings, type_name


@dataclass(frozen=True)
class HeadFamily:
    types: tuple[str, ...]
    has_anchors: bool
    usual_strides: tuple[int, ...] = ()  # where the config may leave them out


YOLO_V3 = HeadFamily(('YOLOV3Head',), has_anchors=True)
YOLOX = HeadFamily(('YOLOXHead',), has_anchors=False, usual_strides=(8, 16, 32))
RTMDET = HeadFamily(('RTMDetHead', 'RTMDetSepBNHead'), has_anchors=False)
FAMILIES = {name: family for family in (YOLO_V3, YOLOX, RTMDET) for name in family.types}


def family_of(head: Settings | None) -> HeadFamily | None:
    return FAMILIES.get(type_name(head))


def finest_grid(head: Settings) -> int | None:
    """The least stride of a head that predicts from points. None if it has anchors, or is not known."""
    generator = head.get('anchor_generator') or {}
    if type_name(generator) == 'MlvlPointGenerator':
        return int(np.min(generator['strides']))
    family = family_of(head)
    if family is None or family.has_anchors:
        return None
    return int(np.min(head.get('strides', family.usual_strides)))
