"""A data set with awkward names, sizes and splits, written in any format and layout, comes back from ``init``."""

import csv
import io
import json
from dataclasses import dataclass
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
from folders import account, entries, init, put
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from PIL import Image

from expand_mm.formats.unused import Reason

pytestmark = pytest.mark.usefixtures('no_preview')
CLASSES = ['K', 'k', '#1', 'no', '007', 'traffic light', '犬', 'a,"b"', "<it's & co>", 'train', '=1+1', 'C#']
# Any split may have any of them.
STEMS = ['1', '01', 'a.b', 'A', 'a', 'red_tile_001', 'red_tile_002', 'é 1', 'x,y', '猫', 'test_7', '-[0]', 'img_copy']
SPLITS = ('train', 'val', 'test')
# Where a split's images lie, and where its labels do.
LAYOUTS = {
    'split first': ('{}/images', '{}/labels'),
    'kind first': ('images/{}', 'annotations/{}'),
    'side by side': ('{}', '{}'),
    'lists': ('JPEGImages', 'labels'),
}


@dataclass
class Picture:
    split: str
    name: str
    size: tuple
    objects: list  # a class's name and four corners each

    @property
    def stem(self):
        return self.name.rpartition('.')[0]


@st.composite
def data_sets(draw):
    classes = draw(st.lists(st.sampled_from(CLASSES), min_size=1, max_size=4, unique=True))
    pictures = []
    for split in SPLITS:
        for place, stem in enumerate(draw(st.lists(st.sampled_from(STEMS), min_size=2, max_size=4, unique=True))):
            width, height = draw(st.integers(33, 90)), draw(st.integers(33, 90))
            names = classes if place == 0 else draw(st.lists(st.sampled_from(classes), max_size=3))
            objects = []
            for row, name in enumerate(names):  # They do not overlap.
                left = draw(st.integers(0, width - 8))
                objects.append((name, (left, 8 * row, draw(st.integers(left + 4, width)), 8 * row + 6)))
            ending = draw(st.sampled_from(['.jpg', '.JPG', '.jpeg', '.bmp']))
            pictures.append(Picture(split, stem + ending, (width, height), objects))
    return classes, pictures


def mask_of(picture, classes):
    mask = np.zeros(picture.size[::-1], np.uint8)
    for name, (left, top, right, bottom) in picture.objects:
        mask[top:bottom, left:right] = classes.index(name) + 1
    return mask


def write_voc(home, pictures, classes, _):
    put(home / 'classes.txt', '\n'.join(classes))
    for picture in pictures:
        text = '<annotation><size><width>{}</width><height>{}</height></size>'.format(*picture.size)
        for name, box in picture.objects:
            corners = ''.join(f'<{tag}>{at + 1}</{tag}>' for tag, at in zip(('xmin', 'ymin', 'xmax', 'ymax'), box))
            text += f'<object><name>{escape(name)}</name><bndbox>{corners}</bndbox></object>'
        put(home / f'{picture.stem}.xml', f'{text}</annotation>')


def write_yolo(home, pictures, classes, _):
    put(home / 'classes.txt', '\n'.join(classes))
    for picture in pictures:
        lines = []
        for name, (left, top, right, bottom) in picture.objects:
            shares = np.divide([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top], picture.size * 2)
            lines.append(' '.join([str(classes.index(name)), *(f'{share:.6f}' for share in shares)]))
        put(home / f'{picture.stem}.txt', '\n'.join(lines))


def write_labelme(home, pictures, classes, _):
    put(home / 'labels.txt', '\n'.join(['__ignore__', *classes]))
    for picture in pictures:
        shapes = [dict(label=name, shape_type='rectangle', points=[box[:2], box[2:]]) for name, box in picture.objects]
        put(home / f'{picture.stem}.json', json.dumps(dict(imagePath=picture.name, shapes=shapes)))


def write_masks(home, pictures, classes, _):
    put(home / 'classes.txt', '\n'.join(['background', *classes]))
    for picture in pictures:
        put(home / f'{picture.stem}.png', mask_of(picture, classes))


def write_coco(home, pictures, classes, split):
    content = dict(images=[], annotations=[], categories=[dict(id=9 - i, name=name) for i, name in enumerate(classes)])
    for number, picture in enumerate(pictures):
        content['images'].append(dict(id=number, file_name=picture.name, width=picture.size[0], height=picture.size[1]))
        for name, (left, top, right, bottom) in picture.objects:
            box = [left, top, right - left, bottom - top]
            content['annotations'].append(dict(image_id=number, category_id=9 - classes.index(name), bbox=box))
    put(home / f'instances_{split}.json', json.dumps(content))


def write_cvat(home, pictures, classes, split):
    labels = ''.join(f'<label><name>{escape(name)}</name></label>' for name in classes)
    text = f'<annotations><meta><task><labels>{labels}</labels></task></meta>'
    for picture in pictures:
        text += '<image name={} width="{}" height="{}">'.format(quoteattr(picture.name), *picture.size)
        for name, box in picture.objects:
            text += '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(quoteattr(name), *box)
        text += '</image>'
    put(home / f'{split}.xml', f'{text}</annotations>')


def write_csv(home, pictures, classes, split):
    put(home / 'classes.txt', '\n'.join(classes))
    writer = csv.writer(text := io.StringIO())
    writer.writerow(['filename', 'class', 'xmin', 'ymin', 'xmax', 'ymax'])
    for picture in pictures:
        writer.writerows([[picture.name, name, *box] for name, box in picture.objects] or [[picture.name]])
    put(home / f'{split}_labels.csv', text.getvalue())


def write(root, writer, layout, classes, pictures):
    """Each picture by its path."""
    written = {}
    random = np.random.default_rng(0)
    images, labels = LAYOUTS[layout]
    for split in SPLITS:
        own = [picture for picture in pictures if picture.split == split]
        if layout == 'lists':  # One folder holds all, so their names must differ.
            own = [Picture(split, f'{SPLITS.index(split)}{each.name}', each.size, each.objects) for each in own]
            put(root / f'lists/{split}.txt', '\n'.join(picture.stem for picture in own))
        for picture in own:
            pixels = random.integers(255, size=(*picture.size[::-1], 3), dtype=np.uint8)
            written[str(put(root / images.format(split) / picture.name, pixels))] = picture
        writer(root / labels.format(split), own, classes, split)
    return written


@pytest.mark.parametrize('layout', LAYOUTS)
@pytest.mark.parametrize(
    'writer', [write_voc, write_yolo, write_labelme, write_masks, write_coco, write_cvat, write_csv]
)
@settings(max_examples=3, derandomize=True, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck)
@given(data_sets())
def test_the_samples_come_back(writer, layout, tmp_path_factory, data_set):
    classes, pictures = data_set
    root = tmp_path_factory.mktemp('trip') / 'my data'
    written = write(root, writer, layout, classes, pictures)
    cfg, splits = init(root, '--model', 'unet_narrow' if writer is write_masks else 'resnet', '--size', '64x64')
    assert list(cfg.classes) == ['background'] * (writer is write_masks) + classes
    assert set(account(root).values()) <= {*SPLITS, 'train val test', Reason.LIST_AGREES.value}
    for name, split in zip(SPLITS, splits):
        assert {each['img_path'] for each in entries(split)} == {key for key in written if written[key].split == name}
        for entry in entries(split):
            picture = written[entry['img_path']]
            if writer is write_masks:
                assert np.array_equal(Image.open(entry['seg_map_path']), mask_of(picture, classes))
            else:
                boxes = [(classes[box['bbox_label']], tuple(box['bbox'])) for box in entry['instances']]
                assert boxes == picture.objects
