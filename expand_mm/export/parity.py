"""Holding an exported model against the stock pipeline and the stock model, on real images."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import torch
from mmcv.transforms import Compose

from ..errors import ExpandError
from ..settings.keys import type_name
from .runtime import Session

# Rounding can flip a close call between two classes or two boxes, and nothing more.
SAME_PIXELS, SAME_BOXES = 0.995, 0.95
CROP, TIE = 32, 1e-6
BOX_ERROR, SCORE_ERROR, GREY_ERROR = 2e-3, 2e-3, 1.01  # the first as a share of the image's longer side


@torch.no_grad()
def check_parity(graph: Any, session: Session, pipeline: list[Any], paths: Sequence[str]) -> str:
    """Inputs and outputs are compared apart, since OpenCV's own rounding would hide a small fault in the second."""
    with tempfile.TemporaryDirectory() as folder:  # A cropped copy shows whether the trace has fixed a size.
        image = session.read(paths[0])
        top, left = (CROP * (side >= 2 * CROP) for side in image.shape[:2])
        cropped = Path(folder, 'cropped.tif')
        uncompressed = [cv2.IMWRITE_TIFF_COMPRESSION, 1]  # OpenCV's default for floats loses digits.
        cropped.write_bytes(cv2.imencode('.tif', image[top:, left:, ::-1], uncompressed)[1].tobytes())
        return _compare(graph, session, pipeline, [*paths, str(cropped)])


def _compare(graph: Any, session: Session, pipeline: list[Any], paths: Sequence[str]) -> str:
    model, agreeing, total = graph.model, 0, 0
    stock = Compose([step for step in pipeline if type_name(step) != 'LoadAnnotations'])
    for path in paths:
        image, packed = session.read(path), stock({'img_path': path, 'img_id': 0})
        data = model.data_preprocessor({key: [value] for key, value in packed.items()}, False)
        inputs, found = graph.prepare(torch.from_numpy(image))[0], session(image)
        if (
            inputs.shape != data['inputs'].shape
            or ((inputs - data['inputs']) * graph.prepare.std).abs().max() > GREY_ERROR
        ):
            raise ExpandError(f"the graph does not prepare {path} as the config's test pipeline does")
        (expected,) = model(inputs, data['data_samples'], mode='predict')
        if 'mask' in found:
            same = found['mask'] == expected.pred_sem_seg.data[0]
            agreeing, total = agreeing + int(same.sum()), total + same.numel()
        else:
            boxes = expected.pred_instances
            same = (boxes.bboxes[:, None] - found['boxes']).abs().amax(2) <= BOX_ERROR * max(image.shape)
            same &= (boxes.labels[:, None] == found['labels']) & (
                (boxes.scores[:, None] - found['scores']).abs() <= SCORE_ERROR
            )
            # A model that has barely trained gives many boxes one score, and NMS may keep any of those.
            tied = ((boxes.scores[:, None] - boxes.scores).abs() <= TIE).sum(1) > 1
            excused = int((tied & ~same.any(1)).sum())
            agreeing, total = agreeing + int(same.any(1).sum()), total + max(same.shape) - excused
    unit, least = ('pixels', SAME_PIXELS) if 'mask' in session.names else ('boxes', SAME_BOXES)
    verdict = f'{agreeing:,} of {total:,} {unit} agree with PyTorch on {len(paths)} images'
    if agreeing < least * total:
        raise ExpandError(f'the ONNX model is not the trained one, and is not written: only {verdict}')
    return verdict
