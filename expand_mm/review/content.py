"""What a report says, apart from how its page looks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..deploy.predictors.predictor import Detections, Prediction, Predictor, Segmentation
from ..deploy.scoring.labelled import Labelled, TrueBoxes
from ..deploy.scoring.masks import MaskScores
from ..deploy.scoring.running import score
from ..images import drawing
from ..images.masks import ious_of
from ..images.pixels import for_display
from ..plugin.metrics.class_scores import distinct_names
from ..plugin.metrics.threshold import Curve, f1_score
from .outputs import draw

if TYPE_CHECKING:
    from ..deploy.scoring.boxes import BoxScores

WORST_IMAGES = 8
PICTURE_SIDE = 560


@dataclass(frozen=True)
class Example:
    name: str
    verdict: str
    truth: np.ndarray  # both as RGB pictures
    prediction: np.ndarray


@dataclass(frozen=True)
class Report:
    """Scores run from 0 to 100."""

    classes: list[str]
    scores: dict[str, float]
    class_scores: dict[str, dict[str, float]]
    confusion: np.ndarray  # true classes by found ones. For boxes, a last row and column stand for nothing.
    worst: list[Example]
    curves: Mapping[int, Curve] = field(default_factory=dict)


def report_on(predictor: Predictor, labelled: Labelled, is_val: bool) -> Report:
    scores = score(predictor, labelled)
    if isinstance(scores, MaskScores):
        return _on_masks(predictor, labelled, scores)
    if predictor.facts.score_thr is None and is_val:  # No threshold is ever chosen on test.
        predictor.score_thr = scores.best_score_thr or predictor.score_thr
    return _on_boxes(predictor, labelled, scores)


def _on_boxes(predictor: Predictor, labelled: Labelled, scores: BoxScores) -> Report:
    names = distinct_names(labelled.classes)
    strict = scores.strict_precisions()
    rows: dict[str, dict[str, float]] = {}
    for label, curve in scores.curves.items():
        recall, precision = curve.at(predictor.score_thr)
        rows[names[label]] = {
            'AP50': curve.average_precision,
            'AP50-95': strict[label],
            'precision': float(precision),
            'recall': float(recall),
            'F1': float(f1_score(recall, precision)),
        }
    means = {name: np.mean([row[name] for row in rows.values()]) for name in ('precision', 'recall', 'F1')}
    totals = _in_points({'mAP50': scores.headline / 100, 'mAP50-95': np.mean(list(strict.values())), **means})

    confusion = np.zeros((len(names) + 1, len(names) + 1), int)
    mistakes = []
    for index in range(len(labelled.paths)):
        own = scores.confusion(index, predictor.score_thr)
        confusion += own
        missed = int(own[:, -1].sum())
        false = int(own[-1].sum())
        mistakes.append((missed, false, int(own.sum() - own.trace()) - missed - false))
    worst = []
    for index in sorted(range(len(mistakes)), key=lambda index: -sum(mistakes[index]))[:WORST_IMAGES]:
        if any(mistakes[index]):
            verdict = '{} missed, {} false, {} of the wrong class'.format(*mistakes[index])
            worst.append(_example(predictor, labelled, index, verdict))
    class_scores = {name: _in_points(row) for name, row in rows.items()}
    return Report(names, {**totals, 'score_thr': predictor.score_thr}, class_scores, confusion, worst, scores.curves)


def _on_masks(predictor: Predictor, labelled: Labelled, scores: MaskScores) -> Report:
    names = distinct_names(labelled.classes)
    confusion = scores.confusion
    recall = confusion.diagonal() / np.maximum(confusion.sum(1), 1)
    precision = confusion.diagonal() / np.maximum(confusion.sum(0), 1)
    columns = {'IoU': ious_of(confusion), 'precision': precision, 'recall': recall, 'F1': f1_score(recall, precision)}
    class_scores = {}
    for label in np.flatnonzero(~np.isnan(columns['IoU'])):
        class_scores[names[label]] = _in_points({name: column[label] for name, column in columns.items()})
    is_present = confusion.sum(1) > 0
    means = {name: columns[name][is_present].mean() for name in ('precision', 'recall', 'F1')}
    worst = []
    for index in np.argsort(scores.image_scores, kind='stable')[:WORST_IMAGES].tolist():
        worst.append(_example(predictor, labelled, index, f'mIoU {scores.image_scores[index]:.1f}'))
    return Report(names, _in_points({'mIoU': scores.headline / 100, **means}), class_scores, confusion, worst)


def _in_points(shares: Mapping[str, float | np.floating | np.ndarray]) -> dict[str, float]:
    return {name: round(100 * float(share), 2) for name, share in shares.items()}


def _example(predictor: Predictor, labelled: Labelled, index: int, verdict: str) -> Example:
    """At one size, whatever the image's own, so that names stay readable and the page small."""
    image = predictor.read(labelled.paths[index])
    factor = PICTURE_SIDE / max(image.shape[:2])
    size = max(1, round(factor * image.shape[1])), max(1, round(factor * image.shape[0]))
    small = cv2.resize(for_display(image, predictor.facts.window), size, interpolation=cv2.INTER_AREA)
    prediction = draw(small, _scaled(predictor(image), factor, size), predictor.classes)
    truth = labelled.truth_of(index)
    if isinstance(truth, TrueBoxes):
        names = [drawing.name_of(label, predictor.classes) for label in truth.labels]
        names = [f'({name})' if ignored else name for name, ignored in zip(names, truth.ignored)]
        drawn = drawing.draw_boxes(small, truth.boxes * factor, truth.labels, names)
    else:
        drawn = draw(small, _scaled(truth, factor, size), predictor.classes)
    return Example(Path(labelled.paths[index]).name, verdict, drawn, prediction)


def _scaled(found: Prediction, factor: float, size: tuple[int, int]) -> Prediction:
    if isinstance(found, Detections):
        return Detections(found.boxes * factor, found.scores, found.labels)
    return Segmentation(cv2.resize(found.mask.astype(np.int32), size, interpolation=cv2.INTER_NEAREST))
