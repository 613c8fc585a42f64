"""The labels beside a config, in the forms that the stock ``CocoDataset`` and ``BaseSegDataset`` read."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data import manifest
from ..data.record import Sample
from ..plugin.settings.project import Project
from ..support.errors import ExpandError
from .folders.labelling import DECIMALS
from .folders.reading import Understood

MASKS = 'masks'
PREVIEW = 'preview.jpg'
WEIGHTS = 'start.pth'
FILES = 'files.csv'
SOME_MASKS = 32
SOME_PIXELS = 50_000_000
# What `init` puts in its folder. Anything else there is the user's.
OURS = re.compile(rf'(train|val|test)\d*\.(txt|json)|{MASKS}|{PREVIEW}|{WEIGHTS}|{FILES}|{manifest.NAME}')


class Store:
    """Writes in ``draft``. Nothing reaches the real place until all is written."""

    def __init__(self, draft: Path, root: Path) -> None:
        self.draft = draft
        self.root = root

    def keep_mask(self, sample: Sample, labels: np.ndarray) -> None:
        path = self._mask_path(sample)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(labels).save(path, compress_level=1)

    def some_masks(self, understood: Understood) -> list[np.ndarray]:
        """Training masks from all over the folder, and one of each class that those lack."""
        samples = understood.splits['train']
        count = min(SOME_MASKS, max(1, SOME_PIXELS // max(math.prod(sample.size) for sample in samples)))
        chosen = samples[:: math.ceil(len(samples) / count)]
        shown_by = understood.labels.shown_by
        for name in understood.labels.classes:
            if not any(shown_by[sample.image][name] for sample in chosen):
                chosen += [sample for sample in samples if shown_by[sample.image][name]][:1]
        return [np.asarray(Image.open(self._mask_path(sample))) for sample in chosen]

    def keep_splits(self, understood: Understood) -> None:
        for split, samples in understood.splits.items():
            names = [self._listed_name(sample) for sample in samples]
            (self.draft / f'{split}.txt').write_text(''.join(f'{name}\n' for name in names), 'utf-8', newline='\n')
            if understood.task == 'boxes':
                (self.draft / f'{split}.json').write_text(json.dumps(_coco(names, samples, understood.labels.classes)))

    def keep_account(self, understood: Understood) -> None:
        (self.draft / FILES).write_text(understood.account.table(), 'utf-8', newline='\n')

    def keep_manifest(
        self, understood: Understood, command: str, seed: int, earlier: Mapping[str, str], project: str
    ) -> None:
        digests: dict[Path, str | None] = dict.fromkeys(understood.account.used)
        digests.update((path, image.digest) for path, image in understood.facts.items())
        read = {manifest.name_in(self.root, path): manifest.signature(path, digest) for path, digest in digests.items()}
        others = [manifest.name_in(self.root, path) for path in understood.account.unused]
        sides = dict(earlier)
        for side, samples in understood.splits.items():
            sides.update((understood.facts[sample.image].digest, side) for sample in samples)
        manifest.Manifest(str(self.root), command, seed, read, others, sides, project).save(self.draft / manifest.NAME)

    def publish(self, place: Path) -> None:
        """The manifest is replaced in one step, since it holds the split's memory."""
        place.mkdir(exist_ok=True)
        for old in place.iterdir():
            if old.name == MASKS:
                shutil.rmtree(old)
            elif OURS.fullmatch(old.name) and not (self.draft / old.name).exists():
                old.unlink()
        for new in sorted(self.draft.iterdir(), key=lambda path: path.name == MASKS):
            if OURS.fullmatch(new.name):
                new.replace(place / new.name)

    def _mask_path(self, sample: Sample) -> Path:
        return self.draft / MASKS / f'{manifest.name_in(self.root, sample.image)}.png'

    def _listed_name(self, sample: Sample) -> str:
        """The stock reader strips each line."""
        name = manifest.name_in(self.root, sample.image)
        if len(name.splitlines()) > 1 or '\\' in name or re.search('[\ud800-\udfff]', name):
            raise ExpandError(
                f'{str(sample.image)!a} has a line break, a backslash or stray bytes in its name. Rename it'
            )
        return f'./{name}' if name[0].isspace() else name


def project_for(stored: Path, root: Path, folder_as_given: Path) -> Project:
    """It keeps its id when the folder is read again, so that its earlier checkpoints still find it."""
    known = stored / manifest.NAME
    identity = manifest.Manifest.load(known).project if known.exists() else ''
    near = os.path.relpath(folder_as_given, stored.parent)  # through a link, which may point elsewhere after a move
    if (stored.parent / near).resolve() != root:
        near = os.path.relpath(root, stored.parent)
    return Project(identity or uuid.uuid4().hex[:12], str(stored), str(root), near)


def require_ours(place: Path) -> None:
    """Replacing the stored labels removes a folder of masks, which must not be the user's own."""
    if (place / MASKS).exists() and not (place / manifest.NAME).exists():
        raise ExpandError(f'{place / MASKS} is not from init, and would be replaced. Move it, or choose another --out')


def _coco(names: Sequence[str], samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, Any]:
    """mmdet neither learns nor scores a crowd, which is also what VOC asks for a difficult object."""
    category_of = {name: number for number, name in enumerate(classes, 1)}
    images = []
    boxes: list[dict[str, Any]] = []
    for number, (name, sample) in enumerate(zip(names, samples), 1):
        images.append({'id': number, 'file_name': name, 'width': sample.size[0], 'height': sample.size[1]})
        for shape in sample.shapes:
            left, top, right, bottom = shape.box
            box = [round(side, DECIMALS) for side in (left, top, right - left, bottom - top)]
            boxes.append(
                {
                    'id': len(boxes) + 1,
                    'image_id': number,
                    'category_id': category_of[shape.name],
                    'bbox': box,
                    'area': round(box[2] * box[3], DECIMALS),
                    'iscrowd': int(not shape.counts),
                }
            )
    categories = [{'id': number, 'name': name} for name, number in category_of.items()]
    return {'info': {}, 'images': images, 'annotations': boxes, 'categories': categories}
