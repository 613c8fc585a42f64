"""Small synthetic data sets in the VOC and Cityscapes layouts."""

from __future__ import annotations

import random
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageDraw

SHAPES = ('ring', 'square', 'triangle')
# Cityscapes label id and typical colour.
SKY = (23, (140, 180, 230))
BUILDING = (11, (150, 120, 110))
VEGETATION = (21, (70, 130, 60))
ROAD = (7, (95, 95, 100))
CAR = (26, (170, 50, 70))


def write_voc(root: Path, train: int, test: int) -> None:
    """Shapes in random colours, 160x120, under ``root/VOC2007``."""
    folder = root / 'VOC2007'
    rng = random.Random(0)
    for name in ('JPEGImages', 'Annotations', 'ImageSets/Main'):
        (folder / name).mkdir(parents=True, exist_ok=True)
    names = [f'{index:06d}' for index in range(train + test)]
    for name in names:
        image = Image.new('RGB', (160, 120), _jitter((60, 60, 60), 30, rng))
        annotation = ElementTree.Element('annotation')
        _add(annotation, 'size', width=image.width, height=image.height, depth=3)
        for cell in rng.sample(range(6), rng.randint(2, 4)):
            size = rng.randint(20, 44)
            x = cell % 3 * 53 + rng.randint(1, 51 - size)
            y = cell // 3 * 60 + rng.randint(1, 58 - size)
            shape = rng.choice(SHAPES)
            _draw_shape(ImageDraw.Draw(image), shape, x, y, size, _jitter((190, 190, 190), 60, rng))
            item = _add(annotation, 'object', name=shape, difficult=0)
            _add(item, 'bndbox', xmin=x + 1, ymin=y + 1, xmax=x + size + 1, ymax=y + size + 1)  # VOC counts from 1
        _noisy(image, rng).save(folder / 'JPEGImages' / f'{name}.jpg')
        ElementTree.ElementTree(annotation).write(folder / 'Annotations' / f'{name}.xml')
    for split, members in (('trainval', names[:train]), ('test', names[train:])):
        (folder / 'ImageSets/Main' / f'{split}.txt').write_text(''.join(f'{name}\n' for name in members))


def write_cityscapes(root: Path, train: int, val: int) -> None:
    """Streets of five classes, 128x64, with label ids as in the download."""
    rng = random.Random(0)
    for split, count in (('train', train), ('val', val)):
        images = root / 'leftImg8bit' / split / 'synthetic'
        labels = root / 'gtFine' / split / 'synthetic'
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(parents=True, exist_ok=True)
        for index in range(count):
            image = Image.new('RGB', (128, 64))
            label = Image.new('L', (128, 64))
            for (label_id, colour), figure, box in _street(rng):
                getattr(ImageDraw.Draw(image), figure)(box, fill=_jitter(colour, 25, rng))
                getattr(ImageDraw.Draw(label), figure)(box, fill=label_id)
            _noisy(image, rng).save(images / f'synthetic_{index:06d}_000019_leftImg8bit.png')
            label.save(labels / f'synthetic_{index:06d}_000019_gtFine_labelIds.png')


def _street(rng: random.Random) -> list[tuple[tuple[int, tuple[int, ...]], str, tuple[int, ...]]]:
    horizon = rng.randint(30, 42)
    parts = [(SKY, 'rectangle', (0, 0, 128, horizon)), (ROAD, 'rectangle', (0, horizon, 128, 64))]
    for kind, figure, count, ground, width, height in (
        (BUILDING, 'rectangle', 3, horizon, 28, 26),
        (VEGETATION, 'ellipse', 2, horizon, 20, 22),
        (CAR, 'rectangle', 2, horizon + 18, 24, 12),
    ):
        for _ in range(count):
            x = rng.randint(0, 110)
            scale = rng.uniform(0.6, 1)
            parts.append((kind, figure, (x, ground - int(height * scale), x + int(width * scale), ground)))
    return list(parts)


def _draw_shape(draw: ImageDraw.ImageDraw, shape: str, x: int, y: int, size: int, colour: tuple[int, ...]) -> None:
    if shape == 'ring':
        draw.ellipse((x, y, x + size, y + size), outline=colour, width=4)
    elif shape == 'square':
        draw.rectangle((x, y, x + size, y + size), fill=colour)
    else:
        draw.polygon([(x, y + size), (x + size, y + size), (x + size // 2, y)], fill=colour)


def _add(parent: ElementTree.Element, tag: str, **fields: object) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    for name, value in fields.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element


def _jitter(colour: tuple[int, ...], amount: int, rng: random.Random) -> tuple[int, ...]:
    return tuple(min(255, max(0, value + rng.randint(-amount, amount))) for value in colour)


def _noisy(image: Image.Image, rng: random.Random) -> Image.Image:
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 10, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
