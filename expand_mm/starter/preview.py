"""A picture of training samples as the model gets them, with their labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS

from ..colours import class_colours
from ..data.mask_files import IGNORED
from ..quiet import quiet
from ..randomness import private_randomness

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SAMPLES = 12
COLUMNS = 4
PANEL_INCHES = 3
MASK_OPACITY = 0.5
LONGEST_NAME = 40
NAME_STYLE: dict[str, Any] = {'size': 7, 'color': 'white', 'backgroundcolor': (0, 0, 0, 0.5), 'clip_on': True}


def write_preview(cfg: Config, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    with quiet(), private_randomness(0):
        dataset = DATASETS.build(cfg.train_dataloader.dataset)
        chosen = np.linspace(0, len(dataset) - 1, min(SAMPLES, len(dataset))).astype(int)
        samples = [dataset[int(index)] for index in chosen]
    classes = dataset.metainfo['classes']
    colours = class_colours(len(classes))
    _, height, width = samples[0]['inputs'].shape
    rows = math.ceil(len(samples) / COLUMNS)
    figure = Figure(((COLUMNS + 1) * PANEL_INCHES, rows * PANEL_INCHES * 1.15 * height / width + 0.3))
    figure.subplots_adjust(
        0.01, 0.01, COLUMNS / (COLUMNS + 1), 0.93, wspace=0.04, hspace=0.15
    )  # The rest is the legend's.
    shown: set[int] = set()
    for number, sample in enumerate(samples, 1):
        shown |= _draw(figure.add_subplot(rows, COLUMNS, number), sample, classes, colours)
    labels = sorted(shown)
    patches = [Patch(color=colours[label]) for label in labels]
    legend = figure.legend(patches, ['class'] * len(labels), loc='upper right', ncols=1 + len(labels) // 30)
    for text, label in zip(legend.get_texts(), labels):  # A legend would read `$` and a leading `_` as markup.
        text.set(text=classes[label][:LONGEST_NAME], parse_math=False)
    with quiet():  # about letters that the font lacks
        figure.savefig(path, dpi=100)


def _draw(axes: Axes, sample: dict[str, Any], classes: Sequence[str], colours: np.ndarray) -> set[int]:
    """Draw one sample, and return the labels that it shows."""
    from matplotlib.patches import Rectangle

    truth = sample['data_samples']
    picture = (sample['inputs'].numpy()[::-1].transpose(1, 2, 0) / 255).clip(0, 1)
    labels: Sequence[int]
    if 'gt_sem_seg' in truth:
        mask = truth.gt_sem_seg.data[0].numpy()
        has_class = mask != IGNORED
        picture[has_class] += MASK_OPACITY * (colours[mask[has_class]] - picture[has_class])
        labels = np.unique(mask[has_class]).tolist()
    else:
        labels = truth.gt_instances.labels.tolist()
        boxes = truth.gt_instances.bboxes.tensor.tolist()
        for label, (left, top, _, _) in dict(zip(labels, boxes)).items():  # one box of each class
            axes.text(left, top, classes[label][:LONGEST_NAME], parse_math=False, **NAME_STYLE)
        for (left, top, right, bottom), label in zip(boxes, labels):
            axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=colours[label]))
    axes.imshow(picture, interpolation='nearest', extent=(0, picture.shape[1], picture.shape[0], 0))
    axes.set_title(Path(truth.img_path).name[:LONGEST_NAME], fontsize=8, parse_math=False)
    axes.set_axis_off()
    return set(labels)
