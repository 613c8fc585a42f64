"""YOLO: a text file for each image, with a line for each box or polygon, in shares of the image's sides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data import regions
from ..data.findings import At, Findings
from ..data.image_facts import inspect_images
from ..data.paths import read_lines
from ..data.record import Sample, Shape, Size
from .class_files import is_yaml, read_yaml
from .folder import Folder
from .pairing import Label

# An object may reach a little over the image's edge. Larger numbers are pixels.
LARGEST_SHARE = 1.5


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    """The shapes are named by their class's number."""
    paired = folder.images_of(list(map(Label, files)))
    facts = inspect_images([images[0] for images in paired.values()], folder.findings)
    has_keypoints = any('kpt_shape' in read_yaml(path, folder) for path in folder.files if is_yaml(path, folder))
    if not paired and not folder.findings.faults:  # They may be no YOLO files at all, which says more.
        _shapes(files[0], (1, 1), has_keypoints, folder.findings)
    for label, images in paired.items():
        if images[0] in facts:
            size = facts[images[0]].size
            shapes = _shapes(label.file, size, has_keypoints, folder.findings)
            yield from (Sample(image, label.file, size, shapes) for image in images)


def _shapes(path: Path, size: Size, has_keypoints: bool, findings: Findings) -> list[Shape]:
    shapes = []
    for line in dict.fromkeys(read_lines(path, 'a YOLO file', findings)):
        try:
            if not line.startswith('#'):
                shapes.append(_shape(_numbers(line)[: 5 if has_keypoints else None], size))
        except ValueError as error:
            remedy = 'Write the class, then the centre and size or a polygon, as shares of the image'
            findings.fault(At(path, repr(line[:60])), f'a YOLO line {error}', remedy)
    return shapes


def _numbers(line: str) -> list[float]:
    """Spaces separate the numbers, so a comma can only be a decimal one."""
    try:
        return [float(word.replace(',', '.')) for word in line.split()]
    except ValueError:
        raise ValueError('holds other things than numbers') from None


def _shape(numbers: list[float], size: Size) -> Shape:
    label, *shares = numbers
    if not (label.is_integer() and label >= 0):
        raise ValueError("does not start with a class's number")
    if len(shares) == 5:
        raise ValueError('has a sixth number, as a prediction has')
    if len(shares) < 4 or len(shares) % 2:
        raise ValueError('is neither a box nor a polygon')
    if not all(abs(share) <= LARGEST_SHARE for share in shares):
        raise ValueError('has numbers beyond 1, as text files of pixels do, which init does not read')
    name = str(int(label))
    points = [(x * size[0], y * size[1]) for x, y in zip(shares[::2], shares[1::2])]
    if len(points) > 2:
        return regions.outlined(name, points)
    (x, y), (width, height) = points
    return Shape(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
