"""A report as one HTML file. The template escapes every value, so class and file names stay text."""

from __future__ import annotations

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ..images.drawing import palette
from ..plugin.metrics.threshold import THRESHOLDS, f1_score
from .content import Report

# A confusion matrix with more classes than this shows those that are confused most.
MOST_CONFUSED = 30


def render(report: Report, title: str) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(Path(__file__).with_name('page.html').read_text(encoding='utf-8'))
    colours = ['#' + colour.tobytes().hex() for colour in palette(len(report.classes))]
    shown = _most_confused(report)
    return template.render(
        title=title,
        report=report,
        label_of={name: label for label, name in enumerate(report.classes)},
        colours=colours,
        chart=_chart(report) if report.curves else None,
        shown=shown,
        shares=report.confusion / np.maximum(report.confusion.sum(1, keepdims=True), 1),
        as_jpeg=_as_jpeg,
    )


def _most_confused(report: Report) -> list[int]:
    """Rows of the confusion matrix, in order."""
    classes = len(report.classes)
    mistakes = report.confusion.sum(0) + report.confusion.sum(1) - 2 * report.confusion.diagonal()
    chosen = np.argsort(-mistakes[:classes], kind='stable')[:MOST_CONFUSED].tolist()
    return [*sorted(chosen), *range(classes, len(report.confusion))]


def _chart(report: Report) -> str:
    """No class name goes into the picture, whose font could not show every script. The table has the colours."""
    figure = Figure((11, 3.2), layout='constrained')
    colours = palette(len(report.classes)) / 255
    panels = dict(zip(('Precision', 'Recall', 'F1'), figure.subplots(1, 3, sharey=True, squeeze=False)[0]))
    lines: dict[str, list[np.ndarray]] = {name: [] for name in panels}
    for label, curve in report.curves.items():
        recall, precision = curve.at(THRESHOLDS)
        shown_precision = np.where(curve.scores.max(initial=0) >= THRESHOLDS, precision, np.nan)  # while boxes remain
        for name, values in zip(panels, (shown_precision, recall, f1_score(recall, precision))):
            lines[name].append(100 * values)
            panels[name].plot(THRESHOLDS, 100 * values, color=colours[label], linewidth=0.8, alpha=0.6)
    for name, axes in panels.items():
        axes.plot(THRESHOLDS, np.mean(lines[name], axis=0), color='black', linewidth=2)
        axes.axvline(report.scores['score_thr'], color='grey', linestyle='--')
        axes.set(title=name, xlabel='score threshold', xlim=(0, 1), ylim=(0, 101))
    file = io.BytesIO()
    figure.savefig(file, format='png', dpi=110)
    return _data_address(file, 'png')


def _as_jpeg(picture: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, 'JPEG', quality=85)
    return _data_address(file, 'jpeg')


def _data_address(file: io.BytesIO, kind: str) -> str:
    return f'data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}'
