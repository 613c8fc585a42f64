"""Small labelled folders, in the layouts that users have."""

import csv
import json
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS
from PIL import Image
from runs import cli

from expand_mm.starter import estimates

SIZE = (64, 48)
MASK = np.zeros(SIZE[::-1], np.uint8)
MASK[:, 20:40] = 1


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def photo(path):
    """The object on a background that no other name gives."""
    coarse = np.random.default_rng(zlib.crc32('/'.join(path.parts[-3:]).encode())).integers(100, size=(6, 8))
    return put(path, np.dstack([MASK * 150 + np.kron(coarse, np.ones((8, 8), int))] * 3).astype(np.uint8))


def indexed(path, indices, colours):
    image = Image.fromarray(indices).convert('P')
    image.putpalette(np.ravel(colours).tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def xml(name='cat', box=(21, 5, 40, 44), size=SIZE, difficult='0'):
    corners = ''.join(f'<{tag}>{value}</{tag}>' for tag, value in zip(('xmin', 'ymin', 'xmax', 'ymax'), box))
    thing = f'<object><name>{name}</name><difficult>{difficult}</difficult><bndbox>{corners}</bndbox></object>'
    return f'<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{thing}</annotation>'


def coco(names, categories=('cat', 'dog')):
    return dict(
        images=[dict(id=i, file_name=name, width=SIZE[0], height=SIZE[1]) for i, name in enumerate(names)],
        annotations=[dict(id=i, image_id=i, category_id=i % 2 + 1, bbox=[20, 4, 19, 39]) for i in range(len(names))],
        categories=[dict(id=i + 1, name=name) for i, name in enumerate(categories)],
    )


def voc_folder(root, images='JPEGImages', labels='Annotations', count=8, prefix=''):
    for index in range(count):
        photo(root / images / f'{prefix}{index}.jpg')
        put(root / labels / f'{prefix}{index}.xml', xml(['cat', 'dog'][index % 2]))
    return root


def coco_folder(root, images='images', file='annotations.json', count=8, **options):
    names = [photo(root / images / f'{index}.jpg').name for index in range(count)]
    put(root / file, json.dumps(coco(names, **options)))
    return root


def mask_folder(root, images='images', masks='masks', count=8, mask=MASK, mark=''):
    for index in range(count):
        photo(root / images / f'{index}.jpg')
        put(root / masks / f'{index}{mark}.png', mask)
    return root


def init(root, *options):
    """The config, and its three data sets. The folder must stay as it is."""
    before = sorted(root.rglob('*'))
    offline = [] if {'--from', '--weights'} & {*options} else ['--scratch']
    with mock.patch.object(estimates, 'estimate', return_value=estimates.Estimates(0, None, 0)):  # It takes seconds.
        cli('init', root, '--out', root.with_name('my.py'), '--force', *offline, *options)
    assert sorted(root.rglob('*')) == before
    cfg = Config.fromfile(root.with_name('my.py'))
    return cfg, [DATASETS.build(cfg[f'{split}_dataloader'].dataset) for split in ('train', 'val', 'test')]


def entries(*datasets):
    return [dataset.get_data_info(index) for dataset in datasets for index in range(len(dataset))]


def paths(dataset):
    return {entry['img_path'] for entry in entries(dataset)}


def sides(root, *options):
    """Each split's images, by their paths in the folder."""
    return [{Path(path).relative_to(root).as_posix() for path in paths(split)} for split in init(root, *options)[1]]


def account(root):
    """Each file's split, or else why it has none. No file lacks both, or has both."""
    with open(root.with_name('my_splits') / 'files.csv', encoding='utf-8', newline='') as file:
        rows = list(csv.DictReader(file))
    assert all(bool(row['split']) != bool(row['reason']) for row in rows)
    assert sorted(root / row['file'] for row in rows) == sorted(path for path in root.rglob('*') if path.is_file())
    return {row['file']: row['split'] or row['reason'] for row in rows}


def first_mask(datasets):
    """The labels of the first val image, as they are scored."""
    return datasets[1][0]['data_samples'].gt_sem_seg.data[0].numpy()
