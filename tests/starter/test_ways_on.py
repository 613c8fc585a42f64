"""Each refusal of ``init`` names flags that work: these tests take them from the message, and pass them."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from folders import MASK, coco, coco_folder, entries, init, mask_folder, photo, put, voc_folder, xml
from PIL import Image

pytestmark = pytest.mark.usefixtures('no_preview')
RED, GREEN = (200, 0, 0), (0, 200, 0)
THREE = MASK.copy()
THREE[:24, 44:60] = 2
COLOURED = np.uint8([(0, 0, 0), RED, GREEN])[THREE]


def folder(make, **files):
    """A folder with more files. ``__`` in a name stands for a slash, and the last ``_`` for a dot."""

    def build(root):
        make(root)
        for name, content in files.items():
            put(root / '.'.join(name.replace('__', '/').rsplit('_', 1)), content)
        return root

    return build


def yolo(root, line='1 .5 .5 .5 .5'):
    for index in range(8):
        photo(root / f'images/{index}.jpg')
        put(root / f'labels/{index}.txt', line)


def parts(*names, count=4):
    return lambda root: [voc_folder(root, name, name, count=count) for name in names]


def two_sets_in_each_split(root):
    for split in ('train', 'val'):
        mask_folder(root, f'{split}/images', f'{split}/masks')
        mask_folder(root, f'{split}/images', f'{split}/labels', mask=THREE)


def two_marks(root):
    mask_folder(root, '', '', mark='_mask')
    mask_folder(root, '', '', mark='_gt', mask=THREE)


def namesakes(root):
    voc_folder(root, 'day')
    for index in range(8):
        photo(root / f'night/{index}.jpg')


def crowds(root):
    content = coco([f'{index}.jpg' for index in range(8)])
    for box in content['annotations'][1::2]:
        box['iscrowd'] = 1
    put(coco_folder(root) / 'annotations.json', json.dumps(content))


def chess(root):
    for index in range(8):
        put(photo(root / f'{index}.jpg').with_suffix('.xml'), xml('Kk'[index % 2]))


def instances(root):
    for index in range(8):
        mask = MASK * 0
        for number in range(1, 2 + index % 4):
            mask[10:30, 12 * number : 12 * number + 8] = number
        photo(root / f'images/{index}.jpg')
        put(root / f'masks/{index}.png', mask)


def masks_in_two_splits(root):
    mask_folder(root, 'train/images', 'train/masks')
    mask_folder(root, 'val/images', 'val/masks', mask=THREE)


FOLDS = dict(train1_txt='0\n1\n2\n3\n4\n5', test1_txt='6\n7', train2_txt='2\n3\n4\n5\n6\n7', test2_txt='0\n1')
LABELMAP = 'ground:0,0,0::\nrust:200,0,0::\npaint:0,200,0::'
# For each: the folder, the flags that were given, and the cause.
REFUSALS = dict(
    kinds=(folder(lambda root: coco_folder(voc_folder(root), 'JPEGImages')), [], 'several kinds'),
    wrong_format=(folder(yolo), ['--format', 'voc'], 'no voc labels'),
    wrong_task=(folder(voc_folder), ['--task', 'masks'], 'cannot give masks'),
    no_outline=(folder(yolo), ['--task', 'masks'], 'only a box'),
    two_sets=(folder(two_sets_in_each_split), [], 'labelled twice'),
    two_marks=(folder(two_marks), [], 'labelled twice'),
    namesakes=(folder(namesakes), [], 'fits several images'),
    damaged_label=(folder(voc_folder, Annotations__1_xml='<annotation>'), [], 'XML file cannot be read'),
    damaged_image=(folder(voc_folder, JPEGImages__1_jpg='text'), [], 'image cannot be read'),
    damaged_mask=(folder(mask_folder, masks__1_png='text'), [], 'mask cannot be read'),
    other_size=(folder(voc_folder, Annotations__1_xml=xml(size=(640, 480))), [], 'another size'),
    other_shape=(folder(mask_folder, masks__1_png=MASK.T.copy()), [], 'another shape'),
    bad_line=(folder(yolo, labels__3_txt='1 .5 .5'), [], 'neither a box nor a polygon'),
    two_faults=(folder(voc_folder, Annotations__1_xml='<', JPEGImages__2_jpg='text'), [], 'XML file cannot be read'),
    unnamed_number=(folder(yolo, classes_txt='cat'), [], 'class 1 has no name'),
    two_lists=(folder(yolo, classes_txt='cat\ndog', obj_names='dog\ncat'), [], 'list other classes'),
    comment=(folder(yolo, classes_txt='# mine\ncat\ndog'), [], 'a comment or a class'),
    bad_list=(folder(mask_folder, labelmap_txt='a:0,0,0\nb:1;2'), [], 'is not name:red'),
    short_list=(folder(lambda root: mask_folder(root, mask=THREE), classes_txt='a\nb'), [], 'do not fit'),
    no_colours=(folder(lambda root: mask_folder(root, mask=COLOURED), classes_txt='a\nb\nc'), [], 'which colour'),
    other_names=(
        folder(lambda root: mask_folder(root, mask=COLOURED), labelmap_txt=LABELMAP),
        ['--classes', 'a', 'b', 'c'],
        'other names than .*labelmap.txt',
    ),
    letter_case=(folder(chess), [], 'differ only in case'),
    slip=(folder(lambda root: voc_folder(root, count=24), Annotations__0_xml=xml('caat')), [], 'a slip'),
    instances=(folder(instances), [], 'numbers of single objects'),
    one_or_255=(folder(mask_folder, masks__0_png=MASK * 255), [], 'as 1 and others as 255'),
    crowds=(folder(crowds), [], "'dog' would have nothing to train on: .* crowds"),
    held_out_class=(folder(parts('train', 'val'), val__0_xml=xml('fox')), [], "'fox' would have nothing to train on"),
    held_out_value=(folder(masks_in_two_splits), [], "'class_2' would have nothing to train on"),
    empty_val=(
        folder(parts('train', 'val', count=6), **{f'val__{i}_xml': '<annotation/>' for i in range(6)}),
        [],
        'val has no',
    ),
    unclear_folder=(folder(parts('beaker', 'test_tube')), [], 'may be held out'),
    stray_folder=(folder(parts('train', 'val', 'extra')), [], 'names no split'),
    folds=(folder(voc_folder, **FOLDS), [], r'split lists.* test1\.txt.* test2\.txt'),
    other_words=(folder(voc_folder, train_full_txt='0\n1\n2\n3\n4\n5', test_full_txt='6\n7'), [], r'test_full\.txt'),
    lone_list=(folder(voc_folder, train_clean_txt='0\n1\n2\n3\n4\n5'), [], r'train_clean\.txt'),
    list_under_folders=(folder(parts('train', 'test', count=6), val_txt='train/0.jpg\ntrain/1.jpg'), [], r'val\.txt'),
    list_beside_flag=(folder(voc_folder, val_txt='0\n1', test_txt='6\n7'), ['--val', 'val.txt'], r'test\.txt'),
    two_yaml_files=(folder(parts('a', 'b'), x_yaml='train: a\nval: b', y_yaml='train: b\nval: a'), [], r'y\.yaml'),
    list_in_utf16=(folder(voc_folder, test_txt='6\n7'.encode('utf-16')), [], r'test\.txt .* not UTF-8'),
    damaged_json=(folder(voc_folder, a_json='{"train": ["0"], "val": ["1"],}'), [], r'a\.json .* no JSON'),
    numbered_folds=(folder(voc_folder, folds_csv='image,fold\n0.jpg,1\n1.jpg,2'), [], r'folds\.csv .* does not put'),
    list_of_nothing=(folder(voc_folder, test_txt='a\nb'), [], r'no line of .*test\.txt'),
    unclear_line=(folder(parts('a', 'b'), val_txt='1'), [], 'fits several images'),
    all_held_out=(folder(voc_folder, train_txt='0', test_txt='1\n2\n3'), [], 'too few labelled images'),
)


@pytest.mark.parametrize('name', REFUSALS)
def test_each_flag_that_a_refusal_names_works(name, tmp_path):
    make, given, cause = REFUSALS[name]
    root = make(tmp_path / 'data')
    with pytest.raises(SystemExit, match=cause) as refusal:
        init(root, *given)
    assert [path.name for path in tmp_path.iterdir()] == ['data']
    ways_on = re.findall('`(--.*?)`', str(refusal.value))
    assert ways_on
    for way_on in ways_on:
        kept = [] if way_on == '--draw-split' else given
        assert entries(*init(root, *kept, *shlex.split(way_on))[1])
        shutil.rmtree(tmp_path / 'my_splits')


@pytest.mark.parametrize(
    ('image', 'mask', 'images', 'labels'),
    [
        ('photos/{}.jpg', 'truth/{}.png', 'photos/*.jpg', 'truth/*.png'),
        ('case {}/scan.png', 'case {}/organ.png', 'case */scan.png', 'case */organ.png'),
        ('a/frame-{}.jpg', 'b/deep/m{}_v2.png', 'a/frame-*', '**/m*_v2.png'),
        ('[x]/{}.png', '[x]/{}b.png', '[[]x]/*.png', '*/*b.png'),
    ],
)
def test_patterns_pair_any_layout(image, mask, images, labels, tmp_path):
    root = tmp_path / 'my [data]'
    for index in range(8):
        photo(root / image.format(index))
        put(root / mask.format(index), np.roll(MASK, index, 1))
    with pytest.raises(SystemExit, match=r'--images .* --labels'):
        init(root)
    for start in ('', f'{root}/'):
        cfg, splits = init(root, '--images', start + images, '--labels', start + labels)
        masks = {entry['img_path']: entry['seg_map_path'] for entry in entries(*splits)}
        assert len(masks) == 8
        for index in range(8):
            assert np.array_equal(Image.open(masks[str(root / image.format(index))]), np.roll(MASK, index, 1))
    assert shlex.join(['--images', start + images]) in json.loads(Path(cfg.label_manifest).read_text())['command']


def test_patterns_pair_boxes_whose_names_differ(tmp_path):
    root = tmp_path / 'data'
    for index in range(8):
        photo(root / f'shots/cam1_{index}.jpg')
        put(root / f'notes/box{index}.txt', f'{index % 2} .5 .5 .5 .5')
    with pytest.raises(SystemExit, match=r'no label has an image: .*box0\.txt.* --images'):
        init(root)
    found = entries(*init(root, '--images', 'shots/cam1_*', '--labels', 'notes/box*.txt')[1])
    assert sorted((each['img_path'][-5], each['instances'][0]['bbox_label']) for each in found) == [
        (str(index), index % 2) for index in range(8)
    ]
    with pytest.raises(SystemExit, match=r'--images \*\.jpg: .* no such file'):
        init(root, '--images', '*.jpg')
