"""Harmless variations read as clean files do, and anything else stops the run."""

import contextlib
import json

import cv2
import mmcv
import numpy as np
import pytest
from folders import MASK, coco, coco_folder, indexed, mask_folder, photo, put, voc_folder, xml
from mmengine.config import Config
from mmengine.registry import DATASETS
from PIL import Image, ImageOps
from runs import cli, config, train

from expand_mm import ExpandError
from expand_mm.data import image_facts
from expand_mm.data.cache import cache_file
from expand_mm.data.checking import check_data
from expand_mm.data.datasets import enter_scope
from expand_mm.data.findings import Findings
from expand_mm.data.paths import image_size

NAMES = '\n'.join(map(str, range(8)))


def config_of(kind, root, classes=('cat', 'dog'), **keys):
    if kind == 'voc':
        put(voc_folder(root) / 'all.txt', NAMES)
        dataset = dict(type='XMLDataset', ann_file='all.txt', data_prefix=dict(sub_data_root=''))
    elif kind == 'coco':
        coco_folder(root)
        dataset = dict(type='CocoDataset', ann_file='annotations.json', data_prefix=dict(img='images'))
    else:
        mask_folder(root)
        pipeline = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
        dataset = dict(
            type='BaseSegDataset', data_prefix=dict(img_path='images', seg_map_path='masks'), pipeline=pipeline
        )
    dataset.update(data_root=str(root), metainfo=dict(classes=classes))
    scope = 'mmseg' if kind == 'masks' else 'mmdet'
    cfg = Config(dict(default_scope=scope, model=dict(num_classes=2), train_dataloader=dict(dataset=dataset), **keys))
    enter_scope(cfg)
    return cfg


def read(cfg, stock=False):
    dataset = DATASETS.build(dict(cfg.train_dataloader.dataset, lazy_init=True))
    samples = dataset.load_data_list.__wrapped__(dataset) if stock else dataset.load_data_list()
    return [{**sample, 'img_path': sample['img_path'].rpartition('.')[0]} for sample in samples]


def edit_coco(change):
    def spoil(root):
        content = coco([f'{index}.jpg' for index in range(8)])
        change(content)
        put(root / 'annotations.json', json.dumps(content))

    return spoil


def first_xml(text):
    return lambda root: put(root / 'Annotations/0.xml', text)


def first_mask(pixels):
    return lambda root: put(root / 'masks/0.png', pixels)


def rename(old, new):
    return lambda root: (root / old).rename(root / new)


def png_of(pixels):
    return cv2.imencode('.png', pixels)[1].tobytes()


def swap_palettes(root):
    indexed(root / 'masks/0.png', MASK, [(0, 0, 0), (255, 0, 0)])
    indexed(root / 'masks/1.png', 1 - MASK, [(255, 0, 0), (0, 0, 0)])


def turn_by_exif(root):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(root / 'JPEGImages/0.jpg').save(root / 'JPEGImages/0.jpg', exif=exif)


@pytest.mark.parametrize(
    ('kind', 'vary'),
    [
        ('voc', lambda root: put(root / 'all.txt', '\ufeff' + NAMES.replace('\n', ' \r\n\r\n') + '.jpg\n\n')),
        ('voc', rename('JPEGImages/0.jpg', 'JPEGImages/0.PNG')),
        ('voc', first_xml('\n' + xml(' Cat\n', ('21.0', ' 5 ', '4e1', 44), ('64.0', 48), difficult=''))),
        ('voc', first_xml(xml(size=(0, 0), difficult='False').encode('utf-16'))),
        ('coco', lambda root: put(root / 'annotations.json', '\ufeff' + (root / 'annotations.json').read_text())),
        ('coco', edit_coco(lambda c: c['annotations'][0].update(id=1, image_id='0', bbox=['20', 4.0, 19, 39]))),
        ('coco', rename('images/0.jpg', 'images/0.jpeg')),
        ('masks', rename('images/0.jpg', 'images/0.png')),
        ('masks', lambda root: put(root / 'images/._0.jpg', 'litter')),
    ],
)
def test_a_harmless_variation_reads_as_the_stock_class_reads_the_clean_files(kind, vary, tmp_path):
    cfg = config_of(kind, tmp_path)
    clean, lines = read(cfg, stock=True), check_data(cfg, ['train'])
    vary(tmp_path)
    assert (read(cfg), check_data(cfg, ['train'])) == (clean, lines)
    assert lines[0].startswith('train: 8 images')


@pytest.mark.parametrize(
    ('kind', 'spoil', 'message'),
    [
        ('voc', first_xml(xml('kat')), r"'kat' is no class: .*0\.xml\. Correct it"),
        ('voc', first_xml(xml() + '<object/>'), r'0\.xml \(junk after'),
        ('voc', first_xml(xml(box=('21,5', 5, 40, 44))), r"0\.xml \(bndbox/xmin is '21,5'"),
        ('voc', turn_by_exif, r'another size: .*0\.xml \(64x48, against 48x64'),
        ('voc', lambda root: [put(p, xml(box=(0.1, 0.1, 0.5, 0.5))) for p in root.glob('*/*.xml')], 'too many boxes'),
        ('voc', lambda root: put(root / 'JPEGImages/0.jpg', ''), r'cannot be read: .*0\.jpg'),
        ('voc', lambda root: put(root / 'all.txt', 'gone'), r'all\.txt names a file that is missing.*gone'),
        ('voc', lambda root: put(root / 'all.txt', NAMES.encode('utf-16')), r'not UTF-8 text: .*all\.txt'),
        ('voc', lambda root: put(root / 'all.txt', ''), 'train has no images'),
        ('coco', edit_coco(lambda c: c['categories'].reverse()), 'in their order'),
        ('coco', edit_coco(lambda c: c['categories'][0].update(name='Cat')), "'Cat' is no class"),
        ('coco', edit_coco(lambda c: c['annotations'][3].update(category_id=0)), 'unknown image or category'),
        ('coco', edit_coco(lambda c: c['annotations'][3].update(bbox=[1, 2])), r'annotations\[3\]'),
        ('coco', edit_coco(lambda c: c['images'][1].update(id=0)), 'share an id'),
        ('voc', lambda root: put(path := root / 'JPEGImages/0.jpg', path.read_bytes()[:-60]), r'be read: .*0\.jpg'),
        ('masks', lambda root: put(root / 'images/0.jpg', png_of(MASK.astype(np.uint16) * 900)), 'lose its range'),
        ('masks', swap_palettes, r'palette gives a colour another label.*1\.png'),
        ('masks', first_mask(MASK * 40), r'the value 40, which is no class: .*0\.png'),
        ('masks', first_mask(MASK * 255), r"0 and 255, so 'dog' would be ignored: .*0\.png\. Add"),
        ('masks', first_mask(np.dstack([MASK] * 3)), 'colour channels'),
        ('masks', first_mask(MASK.T.copy()), 'another shape'),
        ('masks', lambda root: photo(root / 'images/new.jpg'), r'has no mask: .*new\.png'),
        ('masks', lambda root: [put(path, MASK * 0) for path in root.glob('masks/*')], 'fewer than two classes'),
    ],
)
def test_what_would_make_the_result_wrong_names_the_file_and_the_cause(kind, spoil, message, tmp_path):
    cfg = config_of(kind, tmp_path)
    spoil(tmp_path)
    with pytest.raises(ExpandError, match=message):
        check_data(cfg, ['train'])


def test_a_few_unusable_boxes_and_ignored_classes_are_left_out(tmp_path):
    cfg = config_of('voc', tmp_path, ignore_classes=['bird'])
    put(tmp_path / 'Annotations/0.xml', xml(box=(9, 9, 9, 9)))
    put(tmp_path / 'Annotations/1.xml', xml('bird'))
    assert check_data(cfg, ['train']) == [
        'train: 8 images, 6 boxes, 2 of 2 classes',
        f'boxes with no area inside their image are left out: {tmp_path}/Annotations/0.xml',
    ]


def test_a_model_with_too_few_classes(tmp_path):
    with pytest.raises(ExpandError, match='the model has 2 classes, and the data 3'):
        check_data(config_of('voc', tmp_path, ('cat', 'dog', 'bird')), ['train'])


@pytest.mark.parametrize(
    ('head', 'is_refused'),
    [
        (dict(num_classes=1), True),
        (dict(num_classes=2, out_channels=1, loss_decode=[dict(type='CrossEntropyLoss')]), True),
        (dict(num_classes=2, out_channels=1, loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True)), False),
    ],
)
def test_one_output_channel_needs_a_sigmoid(head, is_refused, tmp_path):
    cfg = config_of('masks', tmp_path)
    cfg.model = dict(decode_head=head)
    with pytest.raises(ExpandError, match='use_sigmoid') if is_refused else contextlib.nullcontext():
        assert check_data(cfg, ['train']) == ['train: 8 images, 2 of 2 classes']


def test_a_mask_of_another_size_trains_but_cannot_be_scored(tmp_path):
    cfg = config_of('masks', tmp_path)
    cfg.val_dataloader = cfg.train_dataloader
    put(tmp_path / 'masks/3.png', MASK[::2, ::2].copy())
    assert check_data(cfg, ['train']) == ['train: 8 images, 2 of 2 classes']
    with pytest.raises(ExpandError, match=r'scored has another size than its image: .*3\.png'):
        check_data(cfg, ['val'])


@pytest.mark.parametrize('ending', ['jpg', 'png', 'webp', 'tif'])
def test_sizes_are_those_that_the_loader_gives(ending, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new('RGB', (50, 30)).save(path := tmp_path / f'turned.{ending}', exif=exif)
    assert image_size(path, Findings()) == mmcv.imfrombytes(path.read_bytes()).shape[1::-1]


def test_leaks_are_found_by_content(tmp_path):
    cfg = config_of('voc', tmp_path)
    voc_folder(tmp_path, prefix='v', count=3)
    ImageOps.mirror(Image.open(tmp_path / 'JPEGImages/5.jpg')).save(tmp_path / 'JPEGImages/v1.jpg', quality=90)
    cfg.val_dataloader = dict(dataset=dict(cfg.train_dataloader.dataset, ann_file='val.txt'))
    put(tmp_path / 'val.txt', 'v0\nv1\nv2')
    assert check_data(cfg, ['train', 'val'])[2:] == [
        f'val images are also trained on, which flatters the score: {tmp_path}/JPEGImages/v1.jpg (as 5.jpg)'
    ]


@pytest.mark.parametrize(('cache', 'decoded'), [('sound', ['2.jpg']), ('damaged', 8), ('unwritable', 8)])
def test_a_second_check_decodes_only_what_has_changed(cache, decoded, tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))
    if cache != 'sound':
        put(cache_file() if cache == 'damaged' else tmp_path / 'cache', 'no database' * 99)
    cfg = config_of('voc', tmp_path)
    first = check_data(cfg, ['train'])
    put(tmp_path / 'JPEGImages/2.jpg', np.dstack([MASK * 99] * 3))
    seen, inspect = [], image_facts.inspect_image
    monkeypatch.setattr(image_facts, 'inspect_image', lambda path: (seen.append(path.name), inspect(path))[1])
    assert check_data(cfg, ['train']) == first
    assert decoded in (seen, len(seen))


def test_train_checks_first(tmp_path):
    config_of('voc', tmp_path, ('cat', 'dgo')).dump(tmp_path / 'c.py')
    for command in ('check', 'train'):
        with pytest.raises(SystemExit, match="'dog' is no class"):
            cli(command, tmp_path / 'c.py')


def test_tables_show_the_users_class_names_under_a_folder_called_voc2007(data, tmp_path):
    train(config('detector', data, precision_recall=None, train_cfg__val_interval=1), tmp_path)
    log = next(tmp_path.glob('*/*.log')).read_text()
    assert '| ring ' in log
    assert 'aeroplane' not in log
