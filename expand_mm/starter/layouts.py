"""Finding the images and their labels in a user's folder."""

from __future__ import annotations

import collections
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..data.coco import read_coco
from ..data.files import IMAGE_ENDINGS, same_name, walk
from ..data.findings import Findings
from ..errors import ExpandError
from .splits import split_in

FORMATS = ('voc', 'coco', 'masks')
MASK_FOLDER = re.compile(
    r'mask|label|annot|^ann(s|_dir)?$|^gts?$|^gtfine$|ground.?truth|^seg(s|_?maps?|mentations?(class)?)?$'
)
MASK_MARK = re.compile(r'(_gtFine_label(Train)?Ids|[_.-](masks?|labels?|gt|seg|segmentation)|_L)$', re.IGNORECASE)
IMAGE_MARK = re.compile(r'(_leftImg8bit|[_.-](images?|img))$', re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    """An image and its labels. ``entry`` is its place in a COCO file."""

    image: Path
    label: Path
    split: str | None
    entry: dict[str, Any] | None = field(default=None, compare=False)


def _by_name(images: list[Path]) -> dict[str, list[Path]]:
    found = collections.defaultdict(list)
    for image in images:
        for name in {same_name(image.stem), same_name(IMAGE_MARK.sub('', image.stem))}:
            found[name].append(image)
    return found


class Folder:
    def __init__(self, root: Path, findings: Findings) -> None:
        if not root.is_dir():
            raise ExpandError(f'{root} is not a folder')
        self.root, self.findings = root, findings
        self.files = [path for path in walk(root) if 'work_dirs' not in self.parts(path)]
        pictures = [path for path in self.files if path.suffix.lower() in IMAGE_ENDINGS]
        self.masks = [path for path in pictures if self._is_mask(path)]
        self.images = sorted(set(pictures).difference(self.masks), key=str)
        self.xmls = [path for path in self.files if path.suffix.lower() == '.xml']
        jsons = (path for path in self.files if path.suffix.lower() == '.json')
        self.cocos = [
            path
            for path in jsons
            if {b'"images"', b'"categories"'} <= {*re.findall(rb'"images"|"categories"', path.read_bytes())}
        ]
        self.contents: dict[Path, dict[str, Any]] = {}
        self.by_name = _by_name(self.images)
        if not any(self._named_as(mask.name) for mask in self.masks):  # Such names can mislead: `with_mask/1.jpg`.
            self.images, self.masks, self.by_name = pictures, [], _by_name(pictures)

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def format(self, wanted: str | None) -> str:
        present = [name for name, files in zip(FORMATS, (self.xmls, self.cocos, self.masks)) if files]
        if not self.images or not present or (wanted and wanted not in present):
            lacking = 'images' if not self.images else f'{wanted} labels' if wanted else 'labels'
            raise ExpandError(
                f'{self.root} has no {lacking}. It needs images with VOC XML files, a COCO JSON file, '
                'or PNG masks in a folder such as masks or labels'
            )
        if len(present) > 1 and not wanted:
            raise ExpandError(f'{self.root} has labels of several kinds. Choose with --format {" or ".join(present)}')
        return wanted or present[0]

    def samples(self, kind: str) -> list[Sample]:
        if kind == 'coco':
            # COCO's own download has keypoint files for the same images.
            for path in [path for path in self.cocos if 'keypoints' not in path.name] or self.cocos:
                self.contents[path] = read_coco(path, self.findings) or {}
            named = [
                (e.get('file_name', ''), path, e) for path, c in self.contents.items() for e in c.get('images', ())
            ]
        elif kind == 'voc':
            named = [(path.name, path, None) for path in self.xmls]
        else:  # Cityscapes has four pictures for each image.
            best = [path for path in self.masks if path.stem.endswith('labelTrainIds')] or self.masks
            named = [(path.name, path, None) for path in best if 'SegmentationObject' not in path.parts]
        found: dict[Path, Sample] = {}
        for name, label, entry in named:
            if (image := self._image_for(name, label)) is None:
                continue
            split = split_in(self.parts(label if entry else label.parent)) or split_in(self.parts(image.parent))
            if found.setdefault(image, Sample(image, label, split, entry)).label != label:
                self.findings.fault(f'{found[image].label} and {label}', 'an image is labelled twice', 'Keep one')
        for image in (image for image in self.images if image not in found):
            self.findings.note(image, 'images with no labels are left out')
        return list(found.values())

    def _is_mask(self, path: Path) -> bool:
        """By its name, or by the nearest folder that says either."""
        if MASK_MARK.search(path.stem) and path.suffix.lower() not in ('.jpg', '.jpeg'):
            return True
        for part in map(str.lower, reversed(self.parts(path)[:-1])):
            if (images := re.search('image|img|photo|labell?ed', part)) or MASK_FOLDER.search(part):
                return not images or 'mask' in part or part == 'segmentationobject'
        return 'SegmentationObject' in path.parts

    def _named_as(self, name: str) -> list[Path]:
        stem = Path(name).stem
        return self.by_name.get(same_name(stem)) or self.by_name.get(same_name(MASK_MARK.sub('', stem)), [])

    def _image_for(self, name: str, label: Path) -> Path | None:
        """The image of that name. Among several, the one whose path is most like the label's."""
        options = self._named_as(name)
        hints = {*self.parts(label.parent), *Path(name).parts}

        def likeness(image: Path) -> tuple[bool, bool, int]:
            same_split = split_in(self.parts(image.parent)) == split_in(self.parts(label))
            return str(image).endswith(os.sep + name) and '/' in name, same_split, len(hints & {*self.parts(image)})

        options = sorted(options, key=likeness, reverse=True) if len(options) > 1 else options
        if not options or (len(options) > 1 and likeness(options[0]) == likeness(options[1])):
            cause = 'a label fits several images' if options else 'a label has no image'
            place = label if label.name == name else f'{label} ({name})'
            self.findings.fault(place, cause, 'Give each label one image of its name, or remove it')
            return None
        return options[0]
