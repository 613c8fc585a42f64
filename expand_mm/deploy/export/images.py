"""The real images that an export is checked, calibrated and scored on."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass

from mmengine.registry import DATASETS

from ...support.errors import ExpandError
from ...support.quiet import quiet
from ..predictors.trained import Trained
from ..scoring.labelled import Labelled

PARITY_IMAGES = 8
CALIBRATION_IMAGES = 100


@dataclass(frozen=True)
class Images:
    held_out: list[str]  # None of them calibrates.
    calibration: list[str]
    labelled: Labelled | None = None  # the held-out images, if they have labels
    is_val: bool = False

    @classmethod
    def given(cls, paths: Sequence[str], calibrates: bool) -> Images:
        """Images without labels. Half of them calibrate, if any must."""
        some = _some(paths, 2 * CALIBRATION_IMAGES if calibrates else PARITY_IMAGES)
        if not calibrates:
            return cls(some, [])
        if len(some) < 2:
            raise ExpandError('--int8 needs at least two --images: some to calibrate, and others to measure its loss')
        return cls(some[::2], some[1::2])

    @classmethod
    def of_config(cls, trained: Trained, calibrates: bool) -> Images:
        cfg = trained.cfg
        split = 'val' if cfg.get('val_dataloader') else 'test'
        try:
            labelled = Labelled.of_config(cfg, split, trained.facts.has_masks)
            calibration = _training_images(trained) if calibrates else []
        except (ExpandError, OSError, KeyError, AssertionError) as error:
            raise ExpandError(f"export needs real images: pass --images. The config's data fails:\n{error}") from None
        return cls(labelled.paths, calibration, labelled, is_val=split == 'val')

    @property
    def for_parity(self) -> list[str]:
        return _some(self.held_out, PARITY_IMAGES)


def _training_images(trained: Trained) -> list[str]:
    with quiet():
        dataset = DATASETS.build(trained.cfg['train_dataloader']['dataset'])
    indices = random.Random(0).sample(range(len(dataset)), min(CALIBRATION_IMAGES, len(dataset)))
    return [dataset.get_data_info(index)['img_path'] for index in indices]


def _some(paths: Sequence[str], count: int) -> list[str]:
    return random.Random(0).sample(list(paths), min(count, len(paths)))
