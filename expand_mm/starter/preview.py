"""A picture of training samples as the model gets them, with their labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS

from ..images.drawing import LONGEST_NAME, draw_boxes, draw_mask, name_of, palette
from ..images.masks import IGNORED
from ..support.quiet import quiet
from ..support.randomness import private_randomness

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SAMPLES = 12
COLUMNS = 4
PANEL_INCHES = 3
DOTS_PER_INCH = 100


def write_preview(cfg: Config, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    with quiet(), private_randomness(0):
        dataset = DATASETS.build(cfg.train_dataloader.dataset)
        chosen = np.linspace(0, len(dataset) - 1, min(SAMPLES, len(dataset))).astype(int)
        samples = [dataset[int(index)] for index in chosen]
    classes = dataset.metainfo['classes']
    colours = palette(len(classes)) / 255
    _, height, width = samples[0]['inputs'].shape
    rows = math.ceil(len(samples) / COLUMNS)
    figure = Figure(((COLUMNS + 1) * PANEL_INCHES, rows * PANEL_INCHES * 1.15 * height / width + 0.3))
    figure.subplots_adjust(
        0.01, 0.01, COLUMNS / (COLUMNS + 1), 0.93, wspace=0.04, hspace=0.15
    )  # The rest is the legend's.
    shown: set[int] = set()
    for number, sample in enumerate(samples, 1):
        shown |= _draw(figure.add_subplot(rows, COLUMNS, number), sample, classes)
    labels = sorted(shown)
    patches = [Patch(color=colours[label]) for label in labels]
    legend = figure.legend(patches, ['class'] * len(labels), loc='upper right', ncols=1 + len(labels) // 30)
    for text, label in zip(legend.get_texts(), labels):  # A legend would read `$` and a leading `_` as markup.
        text.set(text=classes[label][:LONGEST_NAME], parse_math=False)
    with quiet():  # about letters that the font lacks
        figure.savefig(path, dpi=DOTS_PER_INCH)


def _draw(axes: Axes, sample: dict[str, Any], classes: Sequence[str]) -> set[int]:
    """Draw one sample at the panel's size, and return the labels that it shows."""
    truth = sample['data_samples']
    image = sample['inputs'].numpy()[::-1].transpose(1, 2, 0).clip(0, 255).astype(np.uint8)
    factor = PANEL_INCHES * DOTS_PER_INCH / image.shape[1]
    image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    if 'gt_sem_seg' in truth:
        mask = truth.gt_sem_seg.data[0].byte().numpy()
        labels = mask[mask != IGNORED]
        picture = draw_mask(image, cv2.resize(mask, image.shape[1::-1], interpolation=cv2.INTER_NEAREST), len(classes))
    else:
        labels = truth.gt_instances.labels.numpy()
        names = [''] * len(labels)
        for label, first in zip(*np.unique(labels, return_index=True)):  # One box of each class has its name.
            names[first] = name_of(label, classes)
        picture = draw_boxes(image, truth.gt_instances.bboxes.tensor.numpy() * factor, labels, names)
    axes.imshow(picture)
    axes.set_title(Path(truth.img_path).name[:LONGEST_NAME], fontsize=8, parse_math=False)
    axes.set_axis_off()
    return set(np.unique(labels).tolist())
