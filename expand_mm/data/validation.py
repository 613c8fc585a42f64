"""What holds for any sample, whatever format it came from. ``init`` and ``check`` both validate here."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from .findings import At, Findings
from .image_facts import ImageFacts, inspect_images
from .mask_facts import MaskFacts
from .record import Sample, Size


def validate_images(samples: Sequence[Sample], findings: Findings) -> dict[Path, ImageFacts]:
    """Decode every image, and give each sample its true size."""
    facts = inspect_images([sample.image for sample in samples], findings)
    for sample in samples:
        if (image := facts.get(sample.image)) is None:
            continue
        if all(sample.size) and sample.size != image.size:
            detail = f'{_text(sample.size)}, against {_text(image.size)} in {sample.image.name}'
            place = At(sample.source, detail, sample.image)
            findings.fault(place, 'labels were drawn on an image of another size', 'Use that image, or label this one')
        if not math.isfinite(image.low + image.high):
            findings.fault(sample.image, 'an image has values that are not finite', 'Fill them in')
        sample.size = image.size
    return facts


def drop_unusable_shapes(samples: Sequence[Sample], findings: Findings) -> None:
    """Leave out the objects with no area inside their image. Many of them point to a misread format."""
    total = sum(len(sample.shapes) for sample in samples)
    places = []
    for sample in samples:
        if all(sample.size):
            usable = [shape for shape in sample.shapes if shape.has_area_in(sample.size)]
            places += [place_of(sample)] * (len(sample.shapes) - len(usable))
            sample.shapes = usable
    findings.unusable_boxes(places, total)


def validate_mask_shape(sample: Sample, mask: MaskFacts, findings: Findings) -> bool:
    """Whether the mask can be scaled onto its image."""
    (width, height) = mask.size
    (image_width, image_height) = sample.size
    rounding = max(width, height, image_width, image_height)
    if abs(width * image_height - height * image_width) <= rounding:
        return True
    findings.fault(sample.source, 'a mask has another shape than its image', 'Turn or crop both alike')
    return False


def summarise(
    split: str,
    samples: Sequence[Sample],
    shown: Mapping[str, int],
    classes: Sequence[str],
    has_masks: bool,
    findings: Findings,
) -> str:
    """A split in one line. ``shown`` counts each class's boxes that a detector learns, or the masks that have it."""
    present = [name for name in classes if shown.get(name)]
    fewest = min(2, len(classes)) if has_masks and split == 'train' else 1
    if split != 'test' and len(present) < fewest and not findings.faults:
        cause = f"{split}'s masks hold fewer than two classes" if has_masks else f'{split} has no boxes of any class'
        findings.fault(f'{samples[0].image} and the rest', cause, 'Correct the classes or the labels')
    if split == 'train':
        for name in classes:
            if not shown.get(name):
                findings.note(name, 'classes that no training image shows cannot be learned')
    boxes = '' if has_masks else f'{sum(shown.values())} boxes, '
    return f'{split}: {len(samples)} images, {boxes}{len(present)} of {len(classes)} classes'


def place_of(sample: Sample) -> At:
    """Its label file, with its image's name where the file's own does not show that."""
    return At(sample.source, '' if sample.source.stem == sample.image.stem else sample.image.name, sample.image)


def _text(size: Size) -> str:
    return f'{size[0]}x{size[1]}'
