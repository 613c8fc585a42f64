"""Masks give the classes that they show."""

import numpy as np
import pytest
from folders import MASK, entries, first_mask, indexed, init, mask_folder, photo, put
from PIL import Image, ImageDraw

pytestmark = pytest.mark.usefixtures('no_preview')
RED, GREEN, BLACK = (200, 0, 0), (0, 200, 0), (0, 0, 0)
THREE = MASK.copy()
THREE[:24, 44:60] = 2


def each_mask(root, save):
    for index in range(8):
        photo(root / f'images/{index}.jpg')
        (root / 'masks').mkdir(exist_ok=True)
        save(root / f'masks/{index}.png', index)
    return root


def all_masks(splits):
    return [np.asarray(Image.open(entry['seg_map_path'])) for entry in entries(*splits)]


def drawn(colours, scale, thin=False):
    """Two discs that do not touch, or a disc and a line, at this many times the size."""
    image = Image.new('RGB', (64 * scale, 48 * scale))
    pen = ImageDraw.Draw(image)
    pen.ellipse([4 * scale, 8 * scale, 30 * scale, 40 * scale], colours[0])
    if thin:
        pen.line([38 * scale, 2 * scale, 60 * scale, 45 * scale], colours[1], 2 * scale)
    else:
        pen.ellipse([38 * scale, 6 * scale, 60 * scale, 30 * scale], colours[1])
    return image


@pytest.mark.parametrize('other', ['palette', 'colours', 'gif'])
def test_palettes_that_differ_are_read_by_their_colours(other, tmp_path):
    def save(path, index):
        if index % 2:
            indexed(path, MASK, [BLACK, RED])
        elif other == 'colours':
            put(path, np.uint8([BLACK, RED])[MASK])
        else:
            indexed(path.with_suffix('.gif') if other == 'gif' else path, 1 - MASK, [RED, BLACK])

    cfg, splits = init(each_mask(tmp_path / 'data', save))
    assert list(cfg.classes) == ['class_0', 'class_200_0_0']
    assert np.array_equal(all_masks(splits), [MASK] * 8)


@pytest.mark.parametrize('palette', [[BLACK, RED, GREEN], [BLACK] * 3])
def test_one_palette_is_read_by_its_indices(palette, tmp_path):
    assert np.array_equal(
        first_mask(init(each_mask(tmp_path / 'd', lambda path, _: indexed(path, THREE, palette)))[1]), THREE
    )


@pytest.mark.parametrize('form', ['tiff', 'float', 'transparent', 'black paint'])
def test_other_ways_to_save_a_mask(form, tmp_path):
    painted = np.dstack([MASK * 0 + 90 * (form == 'transparent')] * 3 + [MASK * 255]).astype(np.uint8)
    pixels, ending = {'tiff': (MASK, '.tif'), 'float': (MASK.astype('f4'), '.tif')}.get(form, (painted, '.png'))
    root = each_mask(tmp_path / 'data', lambda path, _: put(path.with_suffix(ending), pixels))
    assert np.array_equal(first_mask(init(root)[1]), MASK)


@pytest.mark.parametrize('thin', [False, True])
@pytest.mark.parametrize('colours', [[(128,) * 3, (255,) * 3], [GREEN, RED]], ids=['greys', 'colours'])
@pytest.mark.parametrize('ending', ['.png', '.jpg'])
def test_smoothed_and_jpeg_masks_give_their_true_classes(ending, colours, thin, tmp_path):
    smooth = drawn(colours, 4, thin).reduce(4)
    root = each_mask(tmp_path / 'data', lambda path, _: smooth.save(path.with_suffix(ending), quality=92))
    if (ending, colours[1], thin) == ('.jpg', RED, True):  # JPEG has smeared the line's colour.
        with pytest.raises(SystemExit, match='colours that are no blend'):
            init(root)
        put(root / 'labelmap.txt', 'ground:0,0,0\ndisc:0,200,0\nline:200,0,0')
    cfg, splits = init(root)
    truth = np.asarray(drawn([(1, 0, 0), (2, 0, 0)], 4, thin))[2::4, 2::4, 0]
    found = first_mask(splits)
    assert len(cfg.classes) == 3
    assert not (found[:, 34:] == 1).any()  # no ring of the middle grey around the white object
    for label, least in ((1, 0.93), (2, 0.6 if thin else 0.9)):
        assert ((found == label) & (truth == label)).sum() / ((found == label) | (truth == label)).sum() > least


def test_thin_classes_and_a_drawn_border_are_no_blends(tmp_path):
    mask = MASK * 250
    mask[:, 19] = mask[:, 40] = 125
    mask[:, 3], mask[:, 8], mask[:, 13] = 50, 100, 200
    assert len(init(mask_folder(tmp_path / 'data', mask=mask))[0].classes) == 6


def numbered(path, index):
    mask = MASK * 0
    for number in range(1, 2 + index % 4):
        mask[10:30, 12 * number : 12 * number + 8] = number
    put(path, mask)


def test_numbered_instances_need_a_decision(tmp_path):
    root = each_mask(tmp_path / 'data', numbered)
    with pytest.raises(SystemExit, match='--mask-values instances'):
        init(root)
    for options in (['--mask-values', 'instances'], ['--classes', 'background', 'object']):
        cfg, splits = init(root, *options)
        assert list(cfg.classes) == ['background', 'object']
        assert sorted(int(mask.sum()) // 160 for mask in all_masks(splits)) == [1, 1, 2, 2, 3, 3, 4, 4]
    assert len(init(root, '--mask-values', 'classes')[0].classes) == 5


@pytest.mark.parametrize(
    ('name', 'text', 'mask'),
    [
        ('_classes.csv', 'Pixel Value, Class\n0, ground\n1, kerb\n2, gate', THREE),
        ('_classes.csv', '\ufeffMy classes;\r\nClass;Pixel Value\r\ngate;2.0\r\nground;0\r\n"kerb";1\r\n;\r\n', THREE),
        ('labels.txt', '__ignore__\nground\nkerb\ngate\n', THREE),
        ('classes.txt', '0 ground\n1 kerb\n2 gate', THREE),
        ('classes.txt', 'ground\nkerb\ngate', THREE * 100),
        (
            'labelmap.txt',
            '# label:color_rgb\nground:0,0,0::\nkerb:200,0,0::\ngate:0,200,0::',
            np.uint8([BLACK, RED, GREEN])[THREE],
        ),
        ('labelmap.txt', 'ground:0,0,0::\nkerb:200,0,0::\ngate:0,200,0::', THREE),
        (
            'class_dict.csv',
            'name,r,g,b\nground,0,0,0\nkerb,200,0,0\ngate,0,200,0',
            np.uint8([BLACK, RED, GREEN])[THREE],
        ),
    ],
)
def test_names_come_from_the_tools_own_file(name, text, mask, tmp_path):
    put(tmp_path / 'data' / name, text)
    cfg, splits = init(mask_folder(tmp_path / 'data', mask=mask))
    assert list(cfg.classes) == ['ground', 'kerb', 'gate']
    assert np.array_equal(first_mask(splits), THREE)


def test_a_listed_class_that_never_appears_keeps_its_number(tmp_path):
    put(tmp_path / 'data/classes.txt', 'ground\nkerb\ngate')
    assert np.array_equal(first_mask(init(mask_folder(tmp_path / 'data', mask=MASK * 2))[1]), MASK * 2)


def test_two_sets_of_masks_and_masks_under_any_name(tmp_path):
    root = mask_folder(mask_folder(tmp_path / 'data'), masks='annotations', mask=THREE)
    with pytest.raises(SystemExit, match=r'twice, in annotations and in masks\. Pass `--labels annotations`'):
        init(root)
    assert np.array_equal(first_mask(init(root, '--labels', 'annotations')[1]), THREE)
    other = mask_folder(tmp_path / 'other', masks='truths')
    put(other / 'truths/classes.txt', 'ground\nkerb')
    assert np.array_equal(first_mask(init(other, '--labels', 'truths')[1]), MASK)


@pytest.mark.parametrize(
    ('spoil', 'message'),
    [
        (
            lambda root: put(root / 'labelmap.txt', 'a:0,0,0::\nb:1,2,3::') and put(root / 'masks/0.png', MASK * 77),
            'do not fit',
        ),
        (lambda root: put(root / 'masks/0.png', MASK * 255), 'some masks mark the class as 1 and others as 255'),
        (lambda root: put(root / 'masks/0.png', MASK.T.copy()), r'another shape than its image: .*0\.png'),
        (lambda root: put(root / 'masks/0.png', 'text'), r'cannot be read.*0\.png'),
        (lambda root: (root / 'masks/0.png').unlink() or put(root / 'masks/0.jpg', MASK), r'is a JPEG.*0\.jpg'),
    ],
)
def test_masks_that_cannot_be_understood(spoil, message, tmp_path):
    spoil(root := mask_folder(tmp_path / 'data'))
    with pytest.raises(SystemExit, match=message):
        init(root)
