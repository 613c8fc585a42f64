"""Holding what ``init`` is about to print against the data sets that its config builds."""

from __future__ import annotations

import collections
from pathlib import Path

from mmengine.config import Config
from mmengine.registry import DATASETS

from ..data.checking import leaves
from ..support.errors import ExpandError
from ..support.quiet import quiet
from .folders.reading import Understood


def require_same_counts(cfg: Config, understood: Understood) -> None:
    """The stock readers have rules of their own, and drop in silence what fails them."""
    labels = understood.labels
    for split, samples in understood.splits.items():
        with quiet():
            dataset = DATASETS.build({**next(leaves(cfg[f'{split}_dataloader'].dataset)), 'serialize_data': False})
        built = {Path(entry['img_path']): entry for entry in dataset.data_list}
        for image in sorted(built.keys() ^ {sample.image for sample in samples}):
            raise _disagreement(image, split, 'has this image, or lacks it, against what init has read')
        if len(dataset) != len(samples):
            raise _disagreement(samples[0].source, split, f'has {len(dataset)} images, and not {len(samples)}')
        for sample in samples if understood.task == 'boxes' else ():
            boxes = (box for box in built[sample.image]['instances'] if not box['ignore_flag'])
            learned = collections.Counter(labels.classes[box['bbox_label']] for box in boxes)
            if learned != labels.shown_by[sample.image]:
                expected = dict(labels.shown_by[sample.image])
                raise _disagreement(sample.image, split, f'gives it the boxes {dict(learned)}, and not {expected}')


def _disagreement(path: Path, split: str, what: str) -> ExpandError:
    return ExpandError(f'{path}: the built {split} data set {what}. Nothing was written')
