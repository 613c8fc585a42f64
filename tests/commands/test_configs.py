"""The shipped configs, and the forms that users' own take."""

import json
import re
import shutil

import mmengine
import numpy as np
import pytest
import torch
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.config import Config
from mmengine.registry import MODELS, TRANSFORMS, init_default_scope
from PIL import Image
from runs import CK, ROOT, cli, config, python, weights, write

from expand_mm.data.checking import leaves
from expand_mm.plugin.settings.keys import plain_config
from expand_mm.stock import stock_path

EXPANDED = sorted(ROOT.glob('configs/*/*_ck.py'))
STUDIES = sorted(ROOT.glob('benchmarks/configs/*/*.py'))
SERIAL = ('batch_size=2', 'num_workers=0', 'persistent_workers=False')


@pytest.mark.parametrize('path', EXPANDED, ids=lambda path: f'{path.parent.name}/{path.stem}')
def test_each_variant_is_its_base_and_one_key(path, capsys):
    base = Config.fromfile(str(path).replace('_ck.py', '.py')).to_dict()
    assert Config.fromfile(path).to_dict() == dict(base, expand=CK)
    pytest.importorskip(base['default_scope'])
    cli('plan', path)
    assert 'CK r=4' in capsys.readouterr().out


@pytest.mark.parametrize('path', STUDIES, ids=lambda path: f'{path.parent.name}/{path.stem}')
def test_each_study_config_names_a_shipped_data_set_and_teacher(path):
    cfg = Config.fromfile(path)
    loaders = [cfg[f'{split}_dataloader'] for split in ('train', 'val', 'test')]
    (root,) = {leaf.data_root for loader in loaders for leaf in leaves(loader.dataset)}
    assert f'| `{root}` |' in (ROOT / 'docs/configs.md').read_text()
    assert cfg.model.type != 'Distiller' or (ROOT / cfg.model.teacher_config).is_file()


def test_yolo_lite_has_its_published_size_and_keeps_the_plugin_in_its_plain_config():
    cfg = Config.fromfile(ROOT / 'configs/voc/yolo_lite_ck.py')
    init_default_scope('mmdet')
    assert sum(parameter.numel() for parameter in MODELS.build(cfg.model).parameters()) == 572_317
    assert plain_config(cfg)['custom_imports'] == dict(imports=['expand_mm'])


def test_a_stock_model_with_stock_keys_loses_the_import():
    imports = dict(imports=['mine', 'expand_mm'])
    plain = plain_config(Config(dict(model=dict(type='RetinaNet'), expand=CK, custom_imports=imports)))
    assert plain['custom_imports'] == dict(imports=['mine'])


@pytest.mark.parametrize('suffix', ['yaml', 'json'])
def test_yaml_and_json(suffix, data, tmp_path):
    content = json.loads(json.dumps(config('segmentor', data, expand=CK).to_dict()))  # Neither format has tuples.
    mmengine.dump(content, tmp_path / f'config.{suffix}')
    cli('train', tmp_path / f'config.{suffix}', '--work-dir', tmp_path, '--cfg-options', 'expand.max_params=2e9')
    assert 'decode_head.conv_seg.weight' in weights(tmp_path / 'final_merged.pth')


def test_pure_python_config(data, tmp_path):
    path = write(config('segmentor', data, expand=CK, model__backbone__expand=dict(type='CL')), tmp_path / 'lazy.py')
    text = path.read_text().replace("type='UNet'", 'type=UNet').replace("type='IoUMetric'", 'type=IoUMetric')
    path.write_text(f'from mmseg.evaluation import IoUMetric\nfrom mmseg.models import UNet\n{text}')
    assert 'CL r=4' in python('tools/train.py', path, '--work-dir', tmp_path / 'run').stdout
    cli('test', tmp_path / 'run/final_merged.py', tmp_path / 'run/final_merged.pth', '--work-dir', tmp_path / 'test')
    assert 'mPrecision' in next(tmp_path.glob('test/*/*.json')).read_text()


def test_mmdet_base_with_a_key_on_a_part(tmp_path, capsys):
    path = tmp_path / 'mine.py'
    path.write_text(
        "_base_ = 'mmdet::yolox/yolox_nano_8xb8-300e_coco.py'\n"
        "expand = dict(type='CK', r=4)\n"
        "model = dict(backbone=dict(expand=dict(type='CL', r=2)), neck=dict(expand=None))\n"
    )
    cli('plan', path)
    printed = capsys.readouterr().out
    assert all(words in printed for words in ('CL r=2', 'CK r=4', 'model.neck.expand is None'))


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ("model = dict(type='X')\nexpnad = dict(type='CK', r=4)", "'expnad' would be ignored"),
        ("model = dict(type='X')", 'has no expand key'),
        ("model = dict(type='X')\nexpand = dict()", 'cannot build the model .*X is not in'),
        ('expand = dict(', 'cannot read the config .*SyntaxError'),
        ('expand = dict()', 'has no model'),
    ],
)
def test_unusable_configs(text, message, tmp_path):
    (tmp_path / 'bad.py').write_text(text)
    with pytest.raises(SystemExit, match=message):
        cli('plan', tmp_path / 'bad.py')


def write_voc(data, tmp_path):
    for year in ('VOC2007', 'VOC2012'):
        folder = shutil.copytree(data / 'VOCdevkit/VOC2007', tmp_path / 'data/VOCdevkit' / year)
        for path in folder.glob('Annotations/*.xml'):
            path.write_text(path.read_text().replace('ring', 'cat').replace('square', 'car').replace('triangle', 'bus'))
        for split in ('trainval', 'test'):
            (folder / f'ImageSets/Main/{split}.txt').write_text('000000\n')


@pytest.mark.parametrize('name', ['yolo_lite', 'yolox_nano', 'rtmdet_tiny'])
def test_voc_configs_train_evaluate_and_export(name, data, tmp_path, monkeypatch, capsys):
    write_voc(data, tmp_path)
    monkeypatch.chdir(tmp_path)
    small = [f'{loader}_dataloader.{option}' for loader in ('train', 'val') for option in SERIAL]
    quick = ['train_cfg.max_epochs=1', 'train_cfg.val_interval=1', 'train_cfg.dynamic_intervals=None']
    cli('train', ROOT / f'configs/voc/{name}_ck.py', '--cfg-options', 'model.backbone.init_cfg=None', *small, *quick)
    work_dir = tmp_path / f'work_dirs/{name}_ck'
    assert 'pascal_voc/mPrecision' in next(work_dir.glob('*/*.log')).read_text()
    MODELS.build(Config.fromfile(work_dir / 'final_merged.py').model).load_state_dict(
        weights(work_dir / 'final_merged.pth')
    )
    # So few steps leave every score below the threshold, which would leave nothing to compare.
    cfg, state = Config.fromfile(work_dir / 'final_merged.py'), weights(work_dir / 'final_merged.pth')
    state.update({key: value + 4 for key, value in state.items() if re.search(r'(cls|obj|pred)\.\d\.bias', key)})
    torch.save(state, 'eager.pth')
    cli('export', 'eager.pth', 'model.onnx', '--config', cfg.filename)
    assert int(re.search(r'of ([\d,]+) boxes agree', capsys.readouterr().out)[1].replace(',', '')) > 10


def test_the_papers_detector_goes_through_train_merge_and_the_stock_script(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_voc(data, tmp_path)
    loaders = [f'{split}_dataloader.{option}' for split in ('train', 'val', 'test') for option in SERIAL]
    options = ['train_cfg.max_epochs=1', *loaders]
    cli('train', ROOT / 'configs/voc/yolo_lite_paper.py', '--work-dir', 'run', '--cfg-options', *options)
    assert 'backbone.stages.0.conv.weight_factor2' in weights('run/epoch_1.pth')
    cli('merge', 'run/epoch_1.pth', 'merged.pth')
    assert 'mPrecision' in python(stock_path('mmdet', 'tools/test.py'), 'merged.py', 'merged.pth', cwd=tmp_path).stdout


def test_cityscapes_labels(tmp_path, capsys):
    city = tmp_path / 'gtFine/val/ulm'
    city.mkdir(parents=True)
    Image.fromarray(np.array([[0, 7, 9, 26, 33]], dtype=np.uint8)).save(city / 'a_gtFine_labelIds.png')
    for written in (1, 0):
        cli('cityscapes-labels', tmp_path)
        assert f'Wrote {written} label files' in capsys.readouterr().out
    assert np.asarray(Image.open(city / 'a_gtFine_labelTrainIds.png')).tolist() == [[255, 0, 255, 13, 18]]
    Image.fromarray(np.array([[0, 18, 255]], dtype=np.uint8)).save(city / 'b_gtFine_labelIds.png')
    with pytest.raises(SystemExit, match=r'b_gtFine_labelIds\.png has the value 255'):
        cli('cityscapes-labels', tmp_path)
    with pytest.raises(SystemExit, match='has no gtFine'):
        cli('cityscapes-labels', city)


def test_rtmdet_scales_its_rate_from_its_own_batch_and_keeps_empty_crops():
    cfg = Config.fromfile(ROOT / 'configs/voc/rtmdet_tiny.py')
    assert cfg.optim_wrapper.optimizer.lr / cfg.auto_scale_lr.base_batch_size == 0.004 / 256
    init_default_scope('mmdet')
    crop = next(TRANSFORMS.build(step) for step in cfg.train_dataloader.dataset.pipeline if 'Crop' in step['type'])
    boxes = dict(gt_bboxes=HorizontalBoxes(np.zeros((0, 4))), gt_bboxes_labels=np.zeros(0))
    assert crop(dict(img=np.zeros((700, 700, 3), np.uint8), **boxes)) is not None
