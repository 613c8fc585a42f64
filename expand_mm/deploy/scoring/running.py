"""Running a predictor over labelled images."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

import numpy as np
from rich.console import Console
from rich.progress import track

from ...images.masks import confusion_of, ious_of
from ..predictors.predictor import Detections, Predictor, Segmentation
from .labelled import Labelled, TrueBoxes
from .masks import MaskScores

if TYPE_CHECKING:
    from .boxes import BoxScores


def score(predictor: Predictor, labelled: Labelled) -> BoxScores | MaskScores:
    labelled.require_classes_of(predictor)
    return score_masks(predictor, labelled) if predictor.facts.has_masks else score_boxes(predictor, labelled)


def score_boxes(predictor: Predictor, labelled: Labelled) -> BoxScores:
    from .boxes import BoxScores  # It needs mmdet.

    found = [cast(Detections, predictor.predict(predictor.read(path))) for path in _shown(labelled.paths)]
    truths = [cast(TrueBoxes, labelled.truth_of(index)) for index in range(len(found))]
    return BoxScores(truths, found, len(labelled.classes), labelled.voc_mode, labelled.adds_pixel)


def score_masks(predictor: Predictor, labelled: Labelled) -> MaskScores:
    classes = len(labelled.classes)
    total = np.zeros((classes, classes), int)
    image_scores = []
    for index, path in enumerate(_shown(labelled.paths)):
        found = cast(Segmentation, predictor.predict(predictor.read(path)))
        own = confusion_of(cast(Segmentation, labelled.truth_of(index)).mask, found.mask, classes)
        total += own
        image_scores.append(100 * float(np.nanmean(ious_of(own))) if own.any() else 100.0)
    return MaskScores(total, image_scores)


def _shown(paths: list[str]) -> Iterable[str]:
    console = Console(stderr=True)
    return track(paths, 'Scoring', transient=True, console=console, disable=not console.is_terminal)
