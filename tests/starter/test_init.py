"""From a folder to a config."""

import json
import re

import numpy as np
import pytest
from folders import MASK, coco_folder, init, mask_folder, paths, photo, put, voc_folder, xml
from runs import cli

from expand_mm.starter.mirroring import handed_classes
from expand_mm.starter.starters import STARTERS


def with_lists(root):
    put(root / 'ImageSets/Main/trainval.txt', '\ufeff0\r\n1.jpg\r\n2\r\n3\r\n4\r\n\r\n')
    put(root / 'ImageSets/Main/test.txt', '5\n6\n7')
    return voc_folder(root)


def two_splits(make, **folders):
    def build(root):
        for split, count in (('Train', 6), ('valid', 2)):
            make(root, count=count, **{key: name.format(split) for key, name in folders.items()})
        return root

    return build


LAYOUTS = dict(
    voc=(voc_folder, [4, 2, 2]),
    voc_lists=(with_lists, [3, 2, 3]),
    voc_flat=(lambda root: voc_folder(root, '', '', prefix='é 1.'), [4, 2, 2]),
    voc_other_case=(lambda root: voc_folder(root, 'IMAGES', 'Labels'), [4, 2, 2]),
    voc_split_folders=(two_splits(voc_folder, images='{}', labels='{}'), [6, 2, 2]),
    voc_two_batches=(lambda root: voc_folder(voc_folder(root, 'a/img', 'a/xml'), 'b/img', 'b/xml'), [12, 2, 2]),
    voc_face_masks=(lambda root: voc_folder(root, 'with_mask', 'with_mask'), [4, 2, 2]),
    coco=(coco_folder, [4, 2, 2]),
    coco_official=(two_splits(coco_folder, images='{}2017', file='annotations/instances_{}2017.json'), [6, 2, 2]),
    coco_split_folders=(two_splits(coco_folder, images='{}', file='{}/_annotations.coco.json'), [6, 2, 2]),
    masks=(mask_folder, [6, 1, 1]),
    masks_flat=(lambda root: mask_folder(root, '', '', mark='_mask'), [6, 1, 1]),
    masks_mmseg=(two_splits(mask_folder, images='img_dir/{}', masks='ann_dir/{}'), [6, 2, 2]),
    masks_camvid=(two_splits(mask_folder, images='{}', masks='{}annot'), [6, 2, 2]),
    masks_marked=(lambda root: mask_folder(root, 'images', 'annotations', mark='_annotation'), [6, 1, 1]),
    masks_labelme=(lambda root: mask_folder(root, 'JPEGImages', 'SegmentationClassPNG'), [6, 1, 1]),
    masks_half_size=(lambda root: mask_folder(root, mask=MASK[::2, ::2].copy()), [6, 1, 1]),
    masks_white=(lambda root: mask_folder(root, mask=MASK * 255), [6, 1, 1]),
    masks_one_bit=(lambda root: mask_folder(root, mask=MASK.astype(bool)), [6, 1, 1]),
    masks_sixteen_bits=(lambda root: mask_folder(root, mask=MASK.astype(np.uint16) * 1000), [6, 1, 1]),
    masks_colours=(lambda root: mask_folder(root, mask=MASK[:, :, None] * np.uint8([200, 0, 9])), [6, 1, 1]),
)


@pytest.mark.parametrize('layout', LAYOUTS)
def test_every_layout_gives_the_same_labels_and_a_disjoint_split(layout, tmp_path):
    make, counts = LAYOUTS[layout]
    cfg, (train, val, test) = init(make(tmp_path / 'my data'))
    assert list(map(len, (train, val, test))) == counts
    assert paths(train).isdisjoint(paths(val) | paths(test))
    assert cfg.expand == dict(type='CK', r=4)
    sample = val[0]['data_samples']
    if layout.startswith('masks'):
        assert np.array_equal(sample.gt_sem_seg.data[0], MASK)
        assert train[0]['data_samples'].gt_sem_seg.data.unique().tolist() == [0, 1]
    else:
        assert list(cfg.classes) == ['cat', 'dog']
        assert sample.gt_instances.bboxes.tensor.tolist() == [[20, 4, 39, 43]]
        assert sample.gt_instances.labels.tolist() == [int(sample.img_path[-5]) % 2]


def test_the_split_follows_the_seed_alone(tmp_path):
    root = voc_folder(tmp_path / 'data', count=20)
    first, again, other = (paths(init(root, '--seed', seed)[1][1]) for seed in (0, 0, 1))
    assert first == again != other


def test_names_stay_text_and_spellings_join(tmp_path):
    odd = 'a\'{{ fileDirname }}\\"; import os'
    root = voc_folder(tmp_path / 'data')
    put(root / 'Annotations/0.xml', xml(odd))
    put(root / 'Annotations/1.xml', xml(' DOG '))
    assert list(init(root)[0].classes) == [odd, 'cat', 'dog']
    assert list(init(root, '--classes', 'dog', 'cat')[0].classes) == ['dog', 'cat']


def test_coco_files_may_number_their_categories_differently(tmp_path):
    root = coco_folder(tmp_path / 'data', 'train', 'train.json')
    _, (train, val, _) = init(coco_folder(root, 'val', 'val.json', categories=('dog', 'cat', 'unused')))
    assert [each.get_data_info(0)['instances'][0]['bbox_label'] for each in (train, val)] == [0, 1]


def test_some_of_cocos_categories(tmp_path):
    cfg, splits = init(coco_folder(tmp_path / 'data'), '--classes', 'dog')
    assert list(cfg.classes) == ['dog']
    assert sum(len(split.get_data_info(index)['instances']) for split in splits for index in range(len(split))) == 4


def test_mask_names_and_a_void_value(tmp_path):
    mask = MASK.copy()
    mask[0] = 2
    cfg, (_, val, _) = init(mask_folder(tmp_path / 'data', mask=mask), '--ignore', 2, '--classes', 'ground', 'crack')
    assert list(cfg.classes) == ['ground', 'crack']
    assert val[0]['data_samples'].gt_sem_seg.data.unique().tolist() == [0, 1, 255]


@pytest.mark.parametrize(
    ('spoil', 'options', 'message'),
    [
        (lambda root: put(root / 'Annotations/1.xml', '<annotation>'), [], r'cannot be read: .*1\.xml'),
        (lambda root: put(root / 'Annotations/1.xml', xml(size=(640, 480))), [], 'another size'),
        (
            lambda root: voc_folder(root, prefix='n', count=24) and put(root / 'Annotations/1.xml', xml('caat')),
            [],
            'slip',
        ),
        (lambda root: photo(root / 'JPEGImages/1.png'), [], 'fits several images'),
        (
            lambda root: put(root / 'a.json', json.dumps(dict(images=[], categories=[]))),
            [],
            'voc` for .* `--format coco`',
        ),
        (lambda root: [put(root / f'{split}.txt', '0') for split in ('train', 'val')], [], 'too few labelled images'),
        (lambda root: None, ['--model', 'unet'], 'VOC XML cannot give masks'),
        (lambda root: None, ['--size', '100x64'], 'multiples of 32'),
        (lambda root: None, ['--size', '640'], 'such as 320x256'),
        (lambda root: None, ['--classes', 'bird'], 'no label has'),
        (lambda root: put(root.with_name('my.py'), 'mine'), [], 'my.py exists'),
    ],
)
def test_unusable_folders_name_the_cause_and_write_nothing(spoil, options, message, tmp_path):
    spoil(root := voc_folder(tmp_path / 'data'))
    before = sorted(tmp_path.rglob('*'))
    with pytest.raises(SystemExit, match=message):
        cli('init', root, '--out', tmp_path / 'my.py', *options)
    with pytest.raises(SystemExit, match='never written to'):
        cli('init', root, '--out', root / 'my.py')
    assert sorted(tmp_path.rglob('*')) == before


@pytest.mark.parametrize(
    ('classes', 'handed'),
    [
        (['turn_left', 'stop'], ['turn_left']),
        (['RightHand', 'bright', 'leftover', 'copyright'], ['RightHand']),
        (['kidney_L', 'kidney_R', 'turnleft', 'turnright'], ['kidney_L', 'turnleft']),
        (['2', '5', 'b', 'plate'], ['2', '5', 'b']),
        (['0', '1'], []),
    ],
)
def test_names_that_a_mirror_would_change(classes, handed):
    assert handed_classes(classes) == handed


def test_handed_classes_are_never_mirrored_and_crowded_images_fit(tmp_path, capsys):
    root = voc_folder(tmp_path / 'data')
    start, box, end = re.split('(<object>.*</object>)', xml('left'))
    put(root / 'Annotations/0.xml', start + box * 120 + end)
    cfg, (train, _, _) = init(root)
    assert not any(train[0]['data_samples'].flip for _ in range(20))
    assert "not mirrored, because of the class 'left'" in capsys.readouterr().out
    assert (cfg.model.test_cfg.max_per_img, cfg.model.test_cfg.nms_pre) == (300, 3000)


@pytest.mark.parametrize('model', STARTERS)
def test_each_model_trains_predicts_and_exports(model, tmp_path, monkeypatch):
    masks = STARTERS[model].task == 'masks'
    root = mask_folder(tmp_path / 'data', mask=MASK * 255) if masks else voc_folder(tmp_path / 'data')
    monkeypatch.chdir(tmp_path)
    init(root, '--model', model)
    cli('train', 'my.py', '--cfg-options', f'train_cfg.max_{"iters" if masks else "epochs"}=2', 'randomness.seed=0')
    cli('export', 'work_dirs/my/final_merged.pth', 'model.onnx')
    cli('export', 'work_dirs/my/final_merged.pth', 'raw.onnx', '--raw')
    cli('predict', 'work_dirs/my/final_merged.pth', next(root.rglob('0.jpg')), '--out', 'out')
    assert sorted(path.name for path in tmp_path.glob('out/*')) == ['0.jpg', '0.png' if masks else '0.json']
    assert (tmp_path / 'model.onnx').stat().st_size > 10_000


def test_predict_replaces_its_own_outputs_only_by_force_and_the_users_masks_never(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cfg, _ = init(mask_folder(tmp_path / 'data'), '--model', 'unet_narrow')
    assert cfg.val_dataloader.batch_size == 1
    cli('train', 'my.py', '--cfg-options', 'train_cfg.max_iters=1', 'expand=None')
    predict = ['predict', 'work_dirs/my/final_merged.pth', 'data/images/0.jpg', '--out']
    for labels in ('data/masks', 'my_splits/masks/images/../../../data/masks'):
        with pytest.raises(SystemExit, match="data set's own files"):
            cli(*predict, labels, '--force')
    earlier = put(tmp_path / 'out/0.png', 'earlier')
    with pytest.raises(SystemExit, match='pass --force'):
        cli(*predict, 'out')
    cli(*predict, 'out', '--force')
    assert earlier.read_bytes().startswith(b'\x89PNG')
