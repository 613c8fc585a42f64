"""No picture lies on two sides of a split, and none changes its side."""

import collections
import json

import numpy as np
import pytest
from folders import account, coco_folder, entries, init, photo, put, sides, voc_folder, xml
from PIL import Image, ImageOps

from expand_mm.formats import words

pytestmark = pytest.mark.usefixtures('no_preview')


def top_folders(root, *options):
    return [{name.split('/')[0] for name in split} for split in sides(root, *options)]


def with_folders(root, *names):
    for name in names:
        voc_folder(root, name, name, count=4)
    return root


def labelled(path, image):
    put(path, np.asarray(image))
    put(path.with_suffix('.xml'), xml(size=image.size))


def originals(splits):
    return [{name.split('_')[0] for name in split} for split in splits]


def assert_apart(splits):
    assert all(splits)
    assert sum(map(len, splits)) == len(set().union(*splits))


def test_copies_are_kept_on_one_side_by_their_content(tmp_path):
    for index in range(14):
        image = Image.open(photo(tmp_path / f'source/{index}.png'))
        noisy = np.asarray(image) + np.random.default_rng(index).normal(0, 6, (48, 64, 3))
        copies = [image, ImageOps.mirror(image), image.rotate(90, expand=True), image.resize((128, 96))]
        copies += [image.point(lambda value: value * 0.7 + 20), Image.fromarray(noisy.clip(0, 255).astype(np.uint8))]
        for letter, copy in zip('abcdef', copies):
            labelled(tmp_path / f'data/{index}_{letter}.jpg', copy)
    splits = sides(tmp_path / 'data')
    assert_apart(originals(splits))
    assert list(map(len, splits)) == [60, 12, 12]


@pytest.mark.parametrize('mark', ['_jpg.rf.{}ab', '_aug_{}', '_rot{}0'])
def test_augmented_versions_are_kept_on_one_side_by_their_names(mark, tmp_path):
    for index in range(10):
        for copy in range(3):
            put(photo(tmp_path / f'data/{index}{mark.format(copy)}.jpg').with_suffix('.xml'), xml())
    assert_apart(originals(sides(tmp_path / 'data')))


def test_one_long_video_is_cut_with_gaps(tmp_path):
    coarse = np.random.default_rng(0).integers(255, size=(4, 24), dtype=np.uint8)
    scene = Image.fromarray(coarse).resize((3840, 480), Image.BICUBIC).convert('RGB')
    for frame in range(100):
        labelled(tmp_path / f'data/{frame}.png', scene.crop((16 * frame, 0, 16 * frame + 640, 480)).reduce(10))
    train, val, test = ({int(name[:-4]) for name in split} for split in sides(tmp_path / 'data'))
    assert (val, test) == (set(range(15)), set(range(85, 100)))
    assert len(train) > 55
    assert train.isdisjoint({15, 84})


def test_one_picture_many_times_is_refused(tmp_path):
    root = voc_folder(tmp_path / 'data')
    for image in root.glob('JPEGImages/*'):
        image.write_bytes((root / 'JPEGImages/0.jpg').read_bytes())
    with pytest.raises(SystemExit, match='copies of too few pictures'):
        init(root)


@pytest.mark.parametrize('seed', range(3))
def test_each_split_gets_its_share_of_each_class(seed, tmp_path):
    root = voc_folder(tmp_path / 'data', count=44)
    for index in range(44):
        text = xml('rare' if index < 3 else 'usual') if index < 23 else '<annotation/>'
        put(root / f'Annotations/{index}.xml', text)
    _, splits = init(root, '--seed', seed)
    labels = [[box['bbox_label'] for each in entries(split) for box in each['instances']] for split in splits]
    assert list(map(collections.Counter, labels)) == [{0: 1, 1: 14}, {0: 1, 1: 3}, {0: 1, 1: 3}]
    assert list(map(len, splits)) == [30, 7, 7]


def test_adding_renaming_and_removing_images_moves_no_old_one(tmp_path):
    root = voc_folder(tmp_path / 'data', count=20)
    first = sides(root, '--seed', 5)
    hidden = tmp_path / 'hidden'
    root.rename(hidden)
    voc_folder(root, 'more', 'more', count=30)
    sides(root)
    hidden.rename(root / 'moved')
    for old, new in zip(first, last := sides(root)):
        assert {f'moved/{name}' for name in old} <= new
    assert list(map(len, last)) == [34, 8, 8]
    assert sides(root, '--seed', 6) != last


def test_pooling_an_earlier_split_moves_no_image(tmp_path):
    root = with_folders(tmp_path / 'data', 'train', 'val')
    assert sides(root) == sides(root, '--draw-split')


def test_a_new_copy_joins_its_original(tmp_path):
    root = voc_folder(tmp_path / 'data', count=20)
    held = min(sides(root)[1])
    labelled(root / 'JPEGImages/new.png', Image.open(root / held))
    assert {held, 'JPEGImages/new.png'} <= sides(root)[1]


@pytest.mark.parametrize('kind', ['txt', 'json'])
def test_the_split_of_format_2_is_kept(kind, tmp_path):
    for side, numbers in dict(train=range(2, 8), val=[0], test=[1]).items():
        as_coco = json.dumps(dict(images=[dict(file_name=f'JPEGImages/{number}.jpg') for number in numbers]))
        put(tmp_path / f'my_splits/{side}.{kind}', as_coco if kind == 'json' else '\n'.join(map(str, numbers)))
    assert sides(voc_folder(tmp_path / 'data'))[1:] == [{'JPEGImages/0.jpg'}, {'JPEGImages/1.jpg'}]


@pytest.mark.parametrize(
    ('train', 'held', 'side'),
    [
        *[('TrainDataset', 'TestDataset', 2), ('traindata', 'testdata', 2), ('cars_train', 'cars_test', 2)],
        *[('train', 'eval', 1), ('train', 'hold_out', 2), ('images', 'Validation Set', 1), ('train2017', 'val2017', 1)],
    ],
)
def test_a_folder_that_looks_held_out_never_trains(train, held, side, tmp_path):
    found = top_folders(with_folders(tmp_path / 'data', train, held))
    assert (found[0], found[side]) == ({train}, {held})


@pytest.mark.parametrize('name', ['contest', 'latest', 'valve', 'strain', 'interval', 'medieval', 'device'])
def test_words_that_merely_hold_a_splits_name(name):
    assert words.split_named(name) is None


@pytest.mark.parametrize('classes', [('car', 'train'), ('invalid', 'valid'), ('control', 'test')])
def test_a_class_folder_is_no_split(classes, tmp_path):
    root = with_folders(tmp_path / 'data', *classes)
    for label in root.glob('*/*.xml'):
        put(label, xml(label.parent.name))
    assert top_folders(root) == [set(classes)] * 3


@pytest.mark.parametrize(
    'names', [('beaker', 'test_tube'), ('invalid', 'valid'), ('control', 'test'), ('train', 'extra')]
)
def test_an_unclear_folder_needs_a_flag(names, tmp_path):
    root = with_folders(tmp_path / 'data', *names)
    with pytest.raises(SystemExit, match=f"'{names[1]}' .* `--test {names[1]}`, or pass `--draw-split`"):
        init(root)
    assert top_folders(root, '--test', names[1]) == [{names[0]}, {names[0]}, {names[1]}]
    for options in (['--draw-split'], ['--train', names[1]]):
        assert list(map(len, sides(root, *options, '--seed', len(options)))) == [4, 2, 2]


@pytest.mark.parametrize('form', ['lists', 'yaml of folders', 'yaml of lists'])
def test_lists_tell_namesakes_apart_by_their_folders(form, tmp_path):
    root = with_folders(tmp_path / 'data', *'abc')
    for name, split in zip('abc', ('train', 'val', 'test')):
        lines = ''.join(f'C:\\set\\{name}\\{index}.jpg\r\n' for index in range(4))
        if form != 'yaml of folders':
            put(root / (f'{split}.txt' if form == 'lists' else f'{name}.txt'), lines)
    if form != 'lists':
        put(root / 'data.yaml', 'train: ../a{0}\nval: b{0}\ntest: [./c{0}]'.format('.txt' * (form == 'yaml of lists')))
    assert top_folders(root) == [{'a'}, {'b'}, {'c'}]


def test_a_line_that_fits_two_images_is_refused(tmp_path):
    put(with_folders(tmp_path / 'data', 'a', 'b') / 'val.txt', '1')
    with pytest.raises(SystemExit, match=r'fits several images: .*val\.txt \(1\)'):
        init(tmp_path / 'data')


def test_an_image_that_its_owner_holds_out_never_trains_under_another_name(tmp_path):
    root = with_folders(tmp_path / 'data', 'train', 'val')
    put(put(root / 'train/twin.jpg', (root / 'val/2.jpg').read_bytes()).with_suffix('.xml'), xml())
    assert sides(root)[0] == {f'train/{index}.jpg' for index in range(4)}
    assert account(root)['train/twin.jpg'].endswith('the same file as one in another split (val/2.jpg)')


def test_where_val_holds_a_copy_of_every_training_image_val_yields(tmp_path):
    root = with_folders(tmp_path / 'data', 'train', 'val')
    for path in list(root.glob('train/*')):
        put(root / 'val' / f'twin{path.name}', path.read_bytes())
    assert sides(root)[:2] == [{f'{side}/{index}.jpg' for index in range(4)} for side in ('train', 'val')]


def test_a_file_of_all_labels_beside_those_of_the_splits(tmp_path):
    root = coco_folder(tmp_path / 'data', file='all.json')
    coco_folder(root, file='train.json')
    coco_folder(root, file='val.json', count=2)
    assert list(map(len, sides(root))) == [6, 2, 2]
