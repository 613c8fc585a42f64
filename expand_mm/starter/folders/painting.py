"""Masks from outlined objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.findings import At, Findings
from ...data.paths import same_name
from ...data.record import Sample, Shape
from ...data.validation import place_of
from ...images.masks import IGNORED
from ...support.errors import ExpandError, advice
from .mask_names import BACKGROUND


@dataclass(frozen=True)
class Painter:
    classes: list[str]  # the background first
    in_own_order: bool  # whether later objects lie on top. Otherwise smaller ones do

    @classmethod
    def of(cls, samples: Sequence[Sample], classes: Sequence[str], in_own_order: bool, findings: Findings) -> Painter:
        for sample in samples:
            if not all(shape.region for shape in sample.shapes):
                remedy = f'Outline it, or pass {advice("--task", "boxes")}'
                findings.fault(place_of(sample), 'an object has only a box, which cannot give a mask', remedy)
        findings.raise_faults()
        ground = next((name for name in classes if same_name(name).strip('_') == BACKGROUND), BACKGROUND)
        classes = [ground, *(name for name in classes if name != ground)]
        if len(classes) >= IGNORED:
            raise ExpandError(f'the labels hold {len(classes)} classes, and masks can have 254')
        return cls(classes, in_own_order)

    def labels(self, sample: Sample, findings: Findings) -> np.ndarray:
        labels = np.zeros(sample.size[::-1], np.uint8)
        shapes = sample.shapes if self.in_own_order else sorted(sample.shapes, key=_area, reverse=True)
        for shape in shapes:
            assert shape.region is not None
            try:
                patches = shape.region(sample.size)
            except (ValueError, TypeError, KeyError) as error:
                findings.fault(At(sample.source, sample.image.name, sample.image), str(error), 'Export it again')
                continue
            for patch in patches:
                patch.paint(labels, self.classes.index(shape.name) if shape.name in self.classes else IGNORED)
        return labels


def _area(shape: Shape) -> float:
    left, top, right, bottom = shape.box
    return (right - left) * (bottom - top)
