"""Training crops of large images, in which a random one would seldom show an object."""

from __future__ import annotations

from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS


@TRANSFORMS.register_module()
class ObjectCrop:
    """A square crop that holds a random one of the image's boxes, at a random place in the crop.

    Args:
        size: The crop's side. A smaller image keeps its own.
        anywhere: The share of the crops that ignore the boxes, so that the model also sees the empty parts.
    """

    def __init__(self, size: int, anywhere: float = 0.25) -> None:
        self.size = size
        self.anywhere = anywhere

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        own = np.array(sample['img'].shape[1::-1])
        sides = np.minimum(own, self.size)
        boxes = sample['gt_bboxes']
        if len(boxes) and np.random.random() >= self.anywhere:
            centre = boxes.centers[np.random.randint(len(boxes))].numpy()
            corner = (centre - np.random.uniform(0.1, 0.9, 2) * sides).astype(int).clip(0, own - sides)
        else:
            corner = np.random.randint(own - sides + 1)
        left, top = corner.tolist()
        width, height = sides.tolist()

        boxes.translate_([-left, -top])
        centres = boxes.centers.numpy()
        is_inside = ((centres >= 0) & (centres < sides)).all(1)
        boxes.clip_((height, width))
        for key in ('gt_bboxes', 'gt_bboxes_labels', 'gt_ignore_flags'):
            sample[key] = sample[key][is_inside]
        sample['img'] = sample['img'][top : top + height, left : left + width]
        sample['img_shape'] = height, width
        return sample
