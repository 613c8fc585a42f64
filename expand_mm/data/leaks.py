"""Held-out images that the model also trains on."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .findings import Findings
from .image_facts import ImageFacts
from .likeness import COPY, NEAR, Likeness


def note_leaks(images: Mapping[str, Mapping[Path, ImageFacts]], findings: Findings) -> None:
    """Name each held-out image whose content is in the training set. ``images`` has each split's."""
    training = images.get('train', {})
    for split, held_out in images.items():
        if split == 'train' or not training or not held_out:
            continue
        paths = [*training, *held_out]
        likeness = Likeness([*training.values(), *held_out.values()])
        trained = range(len(training))
        unnamed = set(range(len(training), len(paths)))
        for tolerance, what in ((COPY, 'are also trained on'), (NEAR, 'look nearly like training images')):
            for image, twin in dict(likeness.pairs(sorted(unnamed), trained, tolerance)).items():
                unnamed.remove(image)
                place = paths[image] if paths[image] == paths[twin] else f'{paths[image]} (as {paths[twin].name})'
                findings.note(place, f'{split} images {what}, which flatters the score')
