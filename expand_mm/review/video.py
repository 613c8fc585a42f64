"""Predicting on each frame of a video."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from rich.progress import track

from ..deploy.predictors.predictor import Detections, Predictor
from ..support.errors import ExpandError
from .outputs import boxes_text, draw, write_mask

ENDINGS = ('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv')
USUAL_RATE = 25


def outputs(name: Path, predictor: Predictor) -> list[Path]:
    """The video with the predictions drawn, and a line of boxes or an earlier run's mask for each frame."""
    if predictor.facts.has_masks:
        return [Path(f'{name}.mp4'), *sorted(_mask_folder(name).glob('*.png'))]
    return [Path(f'{name}.mp4'), Path(f'{name}.jsonl')]


def predict_video(predictor: Predictor, source: Path, name: Path) -> int:
    """Return the count of frames. Nothing reaches its real place until all are done."""
    capture = cv2.VideoCapture(str(source))
    frames = _frames(capture)
    first = next(frames, None)
    if first is None:
        raise ExpandError(f'{source} cannot be read as a video')
    name.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='.expand_mm_', dir=name.parent) as folder:
        draft = Path(folder)
        rate = capture.get(cv2.CAP_PROP_FPS) or USUAL_RATE
        total = max(capture.get(cv2.CAP_PROP_FRAME_COUNT), 0) or None
        shown = track(itertools.chain([first], frames), 'Predicting', total)
        with _writer(draft / 'video.mp4', rate, first) as writer, open(draft / 'boxes', 'w') as lines:
            for number, frame in enumerate(shown):
                found = predictor(frame)
                writer.write(cv2.cvtColor(draw(frame, found, predictor.classes), cv2.COLOR_RGB2BGR))
                if isinstance(found, Detections):
                    print(boxes_text(found, predictor.classes), file=lines)
                else:
                    write_mask(draft / f'{number:06}.png', found.mask, len(predictor.classes))
        _publish(draft, name, predictor)
    return number + 1


def _frames(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while capture.grab():
        yield cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)


@contextlib.contextmanager
def _writer(path: Path, rate: float, frame: np.ndarray) -> Iterator[cv2.VideoWriter]:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*'mp4v'), rate, (frame.shape[1], frame.shape[0]))
    if not writer.isOpened():
        raise ExpandError(f'this build of OpenCV cannot write an MP4 video of {frame.shape[1]}x{frame.shape[0]}')
    try:
        yield writer
    finally:
        writer.release()


def _publish(draft: Path, name: Path, predictor: Predictor) -> None:
    video, *others = outputs(name, predictor)
    (draft / 'video.mp4').replace(video)
    if not predictor.facts.has_masks:
        (draft / 'boxes').replace(others[0])
        return
    for earlier in others:  # A shorter video must not leave some of them behind.
        earlier.unlink()
    _mask_folder(name).mkdir(exist_ok=True)
    for mask in draft.glob('*.png'):
        mask.replace(_mask_folder(name) / mask.name)


def _mask_folder(name: Path) -> Path:
    return Path(f'{name}_masks')
