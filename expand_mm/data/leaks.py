"""Held-out images that the model also trains on."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..images.sameness import Sameness
from .findings import Findings
from .image_facts import ImageFacts
from .likeness import Likeness


def note_leaks(images: Mapping[str, Mapping[Path, ImageFacts]], findings: Findings) -> None:
    """Name each held-out image whose content is in the training set. ``images`` has each split's."""
    training = images.get('train', {})
    for split, held_out in images.items():
        if split == 'train' or not training or not held_out:
            continue
        likeness = Likeness({**training, **held_out})
        verdicts = {(image, image): Sameness.SAME_FILE for image in held_out if image in training}
        verdicts |= likeness.judged(likeness.nominated(list(held_out), list(training)))
        closest = {image: twin for image, twin in sorted(verdicts, key=verdicts.__getitem__) if verdicts[image, twin]}
        for image, twin in sorted(closest.items()):
            is_copy = verdicts[image, twin] >= Sameness.COPY
            what = 'are also trained on' if is_copy else 'look nearly like training images'
            place = image if image == twin else f'{image} (as {twin.name})'
            findings.note(place, f'{split} images {what}, which flatters the score')
