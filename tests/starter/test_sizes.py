"""Sizes, tiles and schedules that follow the data."""

import os
import re

import cv2
import numpy as np
import pytest
import torch
from devices import assert_fits_devices, assert_same_in_other_runtimes
from folders import entries, init, put, voc_folder, xml
from mmengine.registry import MODELS
from runs import cli

import expand_mm
from expand_mm.data.ceiling import HeadLimits, ScaledBoxes, box_ceiling, mask_ceiling
from expand_mm.deploy.predictors.onnx_predictor import OnnxPredictor
from expand_mm.starter import estimates
from expand_mm.starter.anchors import anchors
from expand_mm.starter.recipe import usual_epochs

SIZE = (608, 416)


def ground(index):
    coarse = np.random.default_rng(index).integers(120, size=(4, 6), dtype=np.uint8)
    return cv2.resize(coarse, SIZE)


def specks(root, count=4):
    for index in range(count):
        pixels = ground(index)
        corners = np.random.default_rng(index).integers(10, 400, (12, 2)).tolist()
        objects = ''
        for left, top in corners:
            pixels[top : top + 6, left : left + 6] = 255
            start, box, end = re.split(
                '(<object>.*</object>)', xml('speck', (left + 1, top + 1, left + 7, top + 7), SIZE)
            )
            objects += box
        put(root / f'{index}.png', pixels)
        put(root / f'{index}.xml', start + objects + end)
    return root


def cracks(root):
    for index in range(4):
        mask = cv2.line(np.zeros(SIZE[::-1], np.uint8), (0, 50 * index), (600, 400), 1, 1)
        put(root / f'images/{index}.png', ground(index) + 130 * mask)
        put(root / f'masks/{index}.png', mask)
    return root


def test_each_limit_of_a_head_lowers_the_ceiling():
    def ceiling(sides, crowding=1, **limits):
        boxes = ScaledBoxes(np.array([0, 1, 1]), np.array([sides, (20, 20), (20, 20)]), np.array([crowding, 1, 1]))
        return box_ceiling(boxes, HeadLimits(8, **limits))

    assert ceiling((8, 90)) == 1
    assert ceiling((4, 4)) == (0.25 + 1) / 2
    assert ceiling((8, 90), longest_side=64) == 0.5
    assert ceiling((8, 8), crowding=200, most_boxes=100) == 0.75
    thin = cv2.line(np.zeros((480, 640), np.uint8), (0, 100), (640, 350), 1, 2)
    assert mask_ceiling([(thin, (640, 480))]) == 1 > 0.85 > mask_ceiling([(thin, (160, 120))])


def test_anchors_and_epochs():
    sides = np.array([(10, 20)] * 50 + [(80, 50)])
    assert anchors(sides, np.array([0] * 50 + [1]), levels=2, each=1) == [[(80, 50)], [(10, 20)]]
    small = (100, 100)
    assert [usual_epochs(images, small, small, 1e9) for images in (10, 200, 5000, 10**6)] == [600, 60, 20, 8]
    assert usual_epochs(200, (200, 200), small, 1e9) == 240


def test_the_warm_up_ends_within_a_short_run(tmp_path):
    root = voc_folder(tmp_path / 'data')
    assert [init(root, '--epochs', epochs)[0].param_scheduler[0].end for epochs in (10, 500)] == [5, 50]


def test_another_shape_of_image_keeps_its_aspect_ratio(tmp_path):
    root = voc_folder(tmp_path / 'data')
    put(root / 'JPEGImages/0.jpg', ground(0)[:96, :48].copy())
    put(root / 'Annotations/0.xml', xml(size=(48, 96)))
    cfg, (train, val, test) = init(root, '--size', '128x96')
    sample = val.pipeline(next(each for each in entries(train, val, test) if each['height'] == 96))
    assert (sample['inputs'].shape, sample['data_samples'].scale_factor) == ((3, 96, 128), (1, 1))
    assert '_base_' not in (tmp_path / 'my.py').read_text()
    assert cfg.size == (128, 96)


def test_tiny_boxes_are_enlarged_and_train_on_crops_that_show_them(tmp_path, capsys):
    cfg, (train, _, _) = init(specks(tmp_path / 'data'))
    assert cfg.model.type == 'TiledDetector'
    assert 1.25 < cfg.size[0] / SIZE[0] < 1.6
    np.random.seed(0)
    crops = [train[0] for _ in range(20)]
    assert sum(len(crop['data_samples'].gt_instances) > 0 for crop in crops) >= 14
    for crop in crops:
        for x, y in crop['data_samples'].gt_instances.bboxes.centers.long():
            assert crop['inputs'][0, y, x] > 200
    capsys.readouterr()
    cli('check', tmp_path / 'my.py')
    assert re.search(r'Ceiling: .* (9[5-9]|100)% mAP at this size\n', capsys.readouterr().out)
    init(tmp_path / 'data', '--size', '160x96')
    cli('check', tmp_path / 'my.py')
    assert len(re.findall(r'Ceiling: .* \d% mAP at this size, since boxes are too small', capsys.readouterr().out)) == 2


def test_a_rare_class_of_large_objects_is_seen_whole(tmp_path):
    root = specks(tmp_path / 'data', count=6)
    for label in root.glob('*.xml'):
        start, boxes, end = re.split('(<object>.*</object>)', label.read_text())
        board = re.search('<object>.*</object>', xml('board', (20, 20, 320, 320)))[0]
        label.write_text(start + boxes * 6 + board + end)
    cfg, _ = init(root)
    assert cfg.model.type == 'SingleStageDetector'
    assert 'crop' not in cfg


@pytest.mark.parametrize(
    ('sizes', 'needed'), [([(160, 120)] * 5 + [(640, 480)] * 3, (640, 480)), ([(480, 360), (360, 480)] * 4, (480, 360))]
)
def test_thin_masks_keep_their_own_size_among_smaller_or_turned_images(sizes, needed, tmp_path):
    for index, (width, height) in enumerate([*sizes, sizes[0]]):
        part = tmp_path / 'data' / ('train' if index < len(sizes) else 'val')
        put(part / f'images/{index}.png', cv2.resize(ground(index), (width, height)))
        line = cv2.line(np.zeros((height, width), np.uint8), (9 * index, 0), (width - 30, height), 1, 1)
        put(part / f'masks/{index}.png', line)
    assert init(tmp_path / 'data')[0].size == needed


def test_the_latency_is_taken_on_an_image_of_the_folders_own_size(tmp_path, monkeypatch):
    shapes = set()
    monkeypatch.setattr(OnnxPredictor, 'run', lambda _, image: shapes.add(image.shape))
    init(specks(tmp_path / 'data'), '--model', 'resnet', '--max-ms', 1000)
    assert shapes == {(*SIZE[::-1], 3)}


@pytest.mark.parametrize('make', [specks, cracks])
def test_tiled_models_learn_and_export_in_both_forms(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cfg, (_, val, _) = init(make(tmp_path / 'data'), '--epochs', 16 if make is specks else 400)
    if make is cracks:
        assert (cfg.size, cfg.model.test_cfg.mode) == (SIZE, 'slide')
    quick = ['train_cfg.val_interval=999', 'default_hooks.checkpoint.interval=999', 'param_scheduler.0.end=5']
    quick.append('train_dataloader.batch_size=4')
    cli('train', 'my.py', '--cfg-options', 'randomness.seed=0', 'expand=None', *quick)
    cli('export', 'work_dirs/my/final_merged.pth', 'whole.onnx')
    cli('export', 'work_dirs/my/final_merged.pth', 'raw.onnx', '--raw', '--batch', 2)
    assert_fits_devices('whole.onnx', is_raw=False)
    assert_fits_devices('raw.onnx', is_raw=True)
    raw = expand_mm.load('raw.onnx')
    image = raw.read(val.get_data_info(0)['img_path'])
    assert_same_in_other_runtimes('raw.onnx', raw.inputs_for(image)[0])
    cli('export', 'work_dirs/my/final_merged.pth', 'int8.onnx', '--int8', '--max-loss', 10)
    assert 3 * os.path.getsize('int8.onnx') < 2 * os.path.getsize('whole.onnx')
    for model in (raw, expand_mm.load('whole.onnx'), expand_mm.load('int8.onnx')):
        if make is specks:
            centres = model(image).boxes.reshape(-1, 2, 2).mean(1).astype(int)
            assert (image[centres[:, 1], centres[:, 0], 0] == 255).sum() >= 8
        else:
            assert (model(image).mask[image[:, :, 0] > 125] == 1).mean() > 0.5
            assert model(image.transpose(1, 0, 2)[:, :90]).mask.shape == (SIZE[0], 90)


@pytest.mark.parametrize('model', ['mobilenet', 'resnet'])
def test_a_raw_file_reports_nothing_from_the_cells_beyond_the_image(model, tmp_path):
    """With random weights, the head answers everywhere. The export holds the file against PyTorch."""
    cfg, (train, _, _) = init(specks(tmp_path / 'data'), '--model', model, '--size', '352x352')
    with open(tmp_path / 'my.py', 'a') as config:  # A raw file has no such limit, and trained heads stay under it.
        config.write("model['test_cfg']['nms_pre'] = -1\n")
    detector = MODELS.build(cfg.model).train()
    for layer in detector.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    crops = torch.stack([train[index % 2]['inputs'] for index in range(4)])
    detector.bbox_head(detector.extract_feat(detector.data_preprocessor({'inputs': crops})['inputs']))
    torch.save({'state_dict': detector.state_dict()}, tmp_path / 'm.pth')
    cli('export', tmp_path / 'm.pth', tmp_path / 'raw.onnx', '--config', tmp_path / 'my.py', '--raw')
    assert expand_mm.load(tmp_path / 'raw.onnx').feeding.canvas.size == (352, 352)


def test_max_ms_takes_the_best_model_and_size_that_fit(tmp_path, monkeypatch):
    speed = dict(mobilenet=1e-4, resnet=2e-5, depthwise=1, yolo_lite=1, yolox_nano=1)
    monkeypatch.setattr(estimates, 'image_ms', lambda _, recipe: speed[recipe.starter.name] * np.prod(recipe.size))
    root = voc_folder(tmp_path / 'data')
    sizes = [(cfg.model.backbone.type, cfg.size) for ms in (5, 1, 0.3) for cfg in init(root, '--max-ms', ms)[:1]]
    assert sizes == [('TimmBackbone', (128, 96)), ('TimmBackbone', (96, 96)), ('ResNet', (128, 96))]
    with pytest.raises(SystemExit, match=r'no model runs in 0\.01 ms'):
        init(root, '--max-ms', 0.01)


def test_the_costs_are_printed(tmp_path, capsys):
    cli('init', voc_folder(tmp_path / 'data'), '--out', tmp_path / 'my.py', '--scratch')
    printed = capsys.readouterr().out
    assert re.search(r'1,5\d\d,\d\d\d parameters.*\n.*one thread: [\d.]+ ms an image\n.*in about \d+ min', printed)
