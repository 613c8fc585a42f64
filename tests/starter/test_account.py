"""Every file has its split or its reason, names stay as they are declared, and nothing is dropped on a guess."""

import dataclasses
import json
import shutil

import cv2
import numpy as np
import pytest
from filelock import FileLock
from folders import (
    MASK,
    account,
    coco,
    coco_folder,
    entries,
    first_mask,
    init,
    mask_folder,
    photo,
    put,
    sides,
    voc_folder,
    xml,
)
from PIL import Image

from expand_mm.formats.unused import Reason
from expand_mm.starter import storing

pytestmark = pytest.mark.usefixtures('no_preview')
SPLITS = {'train', 'val', 'test'}


def yolo_folder(root, part='', count=8, classes=1):
    for index in range(count):
        photo(root / 'images' / part / f'{index}.jpg')
        put(root / 'labels' / part / f'{index}.txt', ''.join(f'{n} .5 .5 .{n + 2} .5\n' for n in range(classes)))
    return root


def test_each_file_has_a_row_and_the_summary_stays_short(tmp_path, capsys):
    root = voc_folder(tmp_path / 'data', prefix='=')
    for index in range(40):
        put(root / f'Annotations/{"long name " * 9}{index}.xml', xml())
        photo(root / f'JPEGImages/{"other name " * 9}{index}.jpg')
    photo(root / 'previews/=1.jpg')
    put(root / '=README.md', 'Mine')
    put(root / 'JPEGImages/phone.heic', '')
    put(
        root / 'Annotations/=3.xml',
        '<annotation><object><name>cat</name><bndbox><xmin/></bndbox></object></annotation>',
    )
    put(root / 'Annotations/=5.xml', '<annotation')
    init(root, '--skip-faulty')
    rows = account(root)
    assert rows['JPEGImages/=3.jpg'] == rows['Annotations/=3.xml'] in SPLITS
    assert rows['Annotations/=5.xml'] == f'{Reason.FAULTY.value} (an XML file cannot be read)'
    assert rows['JPEGImages/=5.jpg'] == Reason.PARTNER_FAULTY.value
    assert rows['previews/=1.jpg'] == Reason.BY_PRODUCT.value
    assert rows['JPEGImages/phone.heic'] == Reason.OTHER_PICTURE.value
    assert rows['./=README.md'] == Reason.OTHER.value  # A spreadsheet would run it without the `./`.
    printed = capsys.readouterr().out
    assert f'40 {Reason.NO_IMAGE.value}' in printed
    assert f'40 {Reason.NO_LABEL.value}' in printed
    assert 'Files: 14 of 99 are used' in printed
    assert 'objects with no box are left out, and their images stay: Annotations/=3.xml' in printed
    assert len(printed.replace(str(tmp_path), '')) < 2200


def test_counts_that_the_built_data_set_does_not_give_stop_init(tmp_path, monkeypatch):
    def without_first_box(names, samples, classes):
        return coco_of(names, [dataclasses.replace(samples[0], shapes=[]), *samples[1:]], classes)

    coco_of = storing._coco
    monkeypatch.setattr(storing, '_coco', without_first_box)
    with pytest.raises(SystemExit, match=r'the built train data set gives it the boxes \{\}'):
        init(voc_folder(tmp_path / 'data'))
    assert [path.name for path in tmp_path.iterdir()] == ['data']


def test_the_draft_of_a_killed_init_goes_and_that_of_a_living_one_stays(tmp_path):
    put(tmp_path / '.expand_mm_killed00/masks/0.png', MASK)
    put(tmp_path / '.expand_mm_living00/masks/0.png', MASK)
    with FileLock(tmp_path / '.expand_mm_living00/.lock'):
        init(mask_folder(tmp_path / 'data'))
    assert [path.name for path in tmp_path.glob('.*')] == ['.expand_mm_living00']


@pytest.mark.parametrize('where', ['data.yaml', 'classes.txt'])
def test_declared_names_are_exact(where, tmp_path):
    names = ['k', '#', 'K', '#1 bolt', 'a']
    root = yolo_folder(tmp_path / 'data', classes=5)
    put(root / where, '\n'.join(names) if where == 'classes.txt' else f'names: {json.dumps(names)}')
    assert list(init(root)[0].classes) == names
    cfg, splits = init(root, '--classes', 'K', 'A')
    assert list(cfg.classes) == ['K', 'A']
    assert [round(box['bbox'][2] - box['bbox'][0]) for box in entries(*splits)[0]['instances']] == [26, 38]


def test_a_list_beside_voc_files_gives_their_order_and_case(tmp_path):
    root = voc_folder(tmp_path / 'data')
    for index in range(4):
        put(root / f'Annotations/{index}.xml', xml('Cat'))
    assert list(init(root)[0].classes) == ['Cat', 'dog']
    put(root / 'labels.txt', '# mine\ndog\ncat\nunused\nCat')
    assert list(init(root)[0].classes) == ['dog', 'cat', 'Cat']


@pytest.mark.parametrize('wanted', [['background', 'rust', 'paint'], ['paint', 'rust'], ['rust']])
def test_classes_never_rename_a_listed_colour(wanted, tmp_path):
    truth = MASK.copy()
    truth[:24, 44:60] = 2
    root = mask_folder(tmp_path / 'data', mask=np.uint8([(0, 0, 0), (240, 60, 80), (60, 220, 250)])[truth])
    put(root / 'labelmap.txt', '# label:color_rgb\nbackground:0,0,0::\nrust:240,60,80::\npaint:60,220,250::')
    cfg, splits = init(root, '--classes', *wanted)
    assert list(cfg.classes) == ['background', *(name for name in wanted if name != 'background')]
    labels = [cfg.classes.index(name) if name in cfg.classes else 255 for name in ('background', 'rust', 'paint')]
    assert np.array_equal(first_mask(splits), np.uint8(labels)[truth])


@pytest.mark.parametrize(('image', 'mask'), [('jpg', 'png'), ('bmp', 'png'), ('png', 'tif')])
def test_a_mask_beside_its_image_under_the_same_name(image, mask, tmp_path):
    root = tmp_path / 'data'
    for index in range(8):
        photo(root / f'parts/{index}.{image}')
        put(root / f'parts/{index}.{mask}', MASK * 255)
    photo(photo(root / 'figure.jpg').with_suffix('.png'))
    for options in ([], ['--labels', 'parts']):
        assert set().union(*sides(root, *options)) == {f'parts/{index}.{image}' for index in range(8)}


@pytest.mark.parametrize(('own', 'other'), [('val', 'train'), ('clip_a', 'clip_b')])
def test_a_label_never_takes_a_namesake_elsewhere(own, other, tmp_path):
    root = yolo_folder(yolo_folder(tmp_path / 'data', own), other)
    (root / f'images/{own}/3.jpg').unlink()
    (root / f'labels/{other}/3.txt').unlink()
    init(root)
    assert account(root)[f'labels/{own}/3.txt'] == Reason.NO_IMAGE.value
    assert account(root)[f'images/{other}/3.jpg'] == Reason.NO_LABEL.value


def test_nor_does_a_coco_entry_unless_its_split_has_no_folder(tmp_path, capsys):
    root = coco_folder(coco_folder(tmp_path / 'data', 'train', 'train.json', count=6), 'val', 'val.json', count=4)
    photo(root / 'train/7.jpg')
    put(root / 'val.json', json.dumps(coco(['0.jpg', '1.jpg', '7.jpg'])))
    assert sides(root)[1] == {'val/0.jpg', 'val/1.jpg'}
    assert 'entries with no image are left out: val.json (7.jpg)' in capsys.readouterr().out
    shutil.rmtree(root / 'val')
    put(root / 'val.json', json.dumps(coco(['7.jpg'])))
    assert sides(root)[1] == {'train/7.jpg'}


@pytest.mark.parametrize('layout', ['sorted by kind', 'beside the split', 'listed'])
def test_identical_images_in_two_folders_count_once(layout, tmp_path):
    root = voc_folder(tmp_path / 'data', 'all', count=12)
    homes = ('val', 'train') if layout == 'beside the split' else ('day', 'night')
    for index in range(12):
        put(root / homes[index > 3] / f'{index}.jpg', (root / f'all/{index}.jpg').read_bytes())
    if layout == 'listed':
        put(root / 'val.txt', '0\n1\n2\n3')
    train, val, test = ([int(name.split('/')[1][:-4]) for name in split] for split in sides(root))
    assert sorted([*train, *val, *(test if test != val else [])]) == list(range(12))
    assert layout == 'sorted by kind' or sorted(val) == [0, 1, 2, 3]
    assert sum('the same file as' in reason for reason in account(root).values()) == 12


@pytest.mark.parametrize('mark', ['tile', 'crop', 'mirror'])
def test_a_name_alone_makes_no_copy(mark, tmp_path):
    for colour in ('red', 'blue', 'white'):
        for index in range(14):
            put(photo(tmp_path / f'data/{colour}_{mark}_{index:03}.jpg').with_suffix('.xml'), xml(colour))
    splits = sides(tmp_path / 'data')
    assert list(map(len, splits)) == [30, 6, 6]
    assert [len({name.split('_')[0] for name in split}) for split in splits] == [3, 3, 3]


def test_many_rotations_of_few_pictures_are_confirmed_and_kept_together(tmp_path):
    for index in range(4):
        coarse = np.random.default_rng(index).integers(255, size=(16, 16), dtype=np.uint8)
        picture = Image.fromarray(coarse).resize((128, 128), Image.BICUBIC)
        for degrees in range(0, 75, 15):
            path = put(tmp_path / f'data/{index}_rot{degrees}.png', np.asarray(picture.rotate(degrees, Image.BILINEAR)))
            put(path.with_suffix('.xml'), xml(size=(128, 128)))
    assert [len({name[0] for name in split}) for split in sides(tmp_path / 'data')] == [2, 1, 1]


@pytest.mark.parametrize('background', ['disc', 'texture'])
def test_different_scenes_from_one_camera_are_no_copies(background, tmp_path, capsys):
    random = np.random.default_rng(0)
    scene = cv2.circle(np.zeros((192, 192), np.uint8), (96, 96), 90, 170, -1)
    if background == 'texture':
        scene = cv2.resize(random.integers(80, 220, (12, 12), np.uint8), (192, 192))
    for index in range(20):
        lines = cv2.polylines(scene * 0, [random.integers(40, 150, (3, 2))], False, 1)
        put(
            tmp_path / f'data/images/{index}.png',
            (scene - 50.0 * lines + random.normal(0, 3, scene.shape)).clip(0).astype('u1'),
        )
        put(tmp_path / f'data/masks/{index}.png', lines)
    counts = list(map(len, sides(tmp_path / 'data')))
    assert (sum(counts), counts) == (20, pytest.approx([14, 3, 3], abs=1))
    assert 'flatters' not in capsys.readouterr().out


@pytest.mark.parametrize(
    'files',
    [
        {
            'lists/train_labels.csv': 'filename,class\n0.jpg,a\n1.jpg,a\n2.jpg,a\n3.jpg,a',
            'lists/val_labels.csv': 'id\n4\n5',
        },
        {'split.csv': 'image;split\n0.jpg;train\n1.jpg;train\n2;Train\n3;train\n4;valid\n5;valid'},
        {'split.txt': '0 train\n1 train\n2 train\n3 train\n4 val\n5 val', 'train_log.json': '{"a": 1}\n{"a": 2}'},
        {'split.json': '{"train": ["0", "1", "2", 3], "val": ["4.jpg", "5.jpg"]}'},
        {
            'train.txt': '0\n1\n2\n3\ngone',
            'val.txt': '4\n5',
            'train_small.txt': '0',
            'train_log.csv': 'epoch,loss\n6,1',
        },
        {
            'trainval.txt': '0\n1\n2\n3\n4\n5',
            'val.txt': '4\n5',
            'cat_val.txt': '4 1\n5 -1',
            'requirements-dev.txt': 'a',
        },
    ],
)
def test_lists_in_any_form(files, tmp_path):
    root = voc_folder(tmp_path / 'data')
    for name, text in files.items():
        put(root / name, text)
    assert sides(root)[:2] == [{f'JPEGImages/{index}.jpg' for index in own} for own in (range(4), (4, 5))]
    assert account(root)['JPEGImages/6.jpg'] == Reason.NOT_LISTED.value


def test_flags_take_lists_from_anywhere_and_a_folder_that_a_yaml_file_misspells_stays_held_out(tmp_path):
    root = yolo_folder(yolo_folder(yolo_folder(tmp_path / 'data', 'train'), 'validate', 2), 'test', 2)
    put(root / 'data.yaml', 'train: ../images/train\nval: ../images/valid\ntest: ../images/test')
    assert [{name.split('/')[1] for name in split} for split in sides(root)] == [{'train'}, {'validate'}, {'test'}]
    mine = put(tmp_path / 'mine', 'train/0.jpg\ntrain/1.jpg')
    assert sides(root, '--val', mine)[1] == {'images/train/0.jpg', 'images/train/1.jpg'}
