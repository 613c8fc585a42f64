"""What `init` stores: it trains without the plugin, keeps an image's depth, and goes out of date with its folder."""

import json
import os
import shlex
import shutil

import cv2
import numpy as np
import onnxruntime
import pytest
from folders import MASK, init, mask_folder, photo, put, voc_folder, xml
from mmengine.config import Config
from PIL import Image
from runs import cli, python, runner

from expand_mm import ExpandError
from expand_mm.stock import our_config, stock_path

SMALL = dict(mmdet='resnet', mmseg='unet')
SHORT = dict(mmdet='train_cfg.max_epochs=2', mmseg='train_cfg.max_iters=2')


def deepen(root, dtype, low, step):
    for path in list(root.rglob('*.jpg')):
        values = low + np.asarray(Image.open(path).convert('L'), float) * step
        cv2.imwrite(str(path.with_suffix('.tif')), values.astype(dtype))
        path.unlink()
    return root


@pytest.mark.parametrize('library', SHORT)
def test_the_merged_config_runs_in_the_stock_script_without_the_plugin(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = voc_folder(tmp_path / 'data') if library == 'mmdet' else mask_folder(tmp_path / 'data', mask=MASK * 255)
    cfg, _ = init(deepen(root, np.uint16, 1000, 2), '--model', SMALL[library])
    cli('train', 'my.py', '--cfg-options', SHORT[library])
    files = (tmp_path / f'work_dirs/my/final_merged.{ending}' for ending in ('py', 'pth'))
    done = python(stock_path(library, 'tools/test.py'), *files, without=['expand_mm'], cwd=tmp_path)
    assert cfg.classes[1] in done.stdout


@pytest.mark.parametrize(
    ('dtype', 'low', 'step'), [('uint16', 29000, 1), ('uint16', 0, 64), ('float32', -0.5, 1e-3), ('int16', -900, 4)]
)
def test_deep_images_reach_the_model_as_their_8_bit_twins_do(dtype, low, step, tmp_path):
    shallow = init(mask_folder(tmp_path / 'data'))[1][1][0]['inputs'].float()
    deep = init(deepen(tmp_path / 'data', dtype, low, step))[1][1][0]['inputs']
    assert (deep - shallow).abs().max() < 8
    assert deep.std() > 50


@pytest.mark.parametrize(('library', 'dtype'), [('mmdet', 'uint16'), ('mmseg', 'float32')])
def test_predict_and_the_onnx_file_take_deep_images_alike(library, dtype, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = deepen((voc_folder if library == 'mmdet' else mask_folder)(tmp_path / 'data'), dtype, 5000, 1.5)
    init(root, '--model', SMALL[library])
    quiet = ['train_cfg.val_interval=999', 'default_hooks.checkpoint.interval=999']
    steps = 'train_cfg.max_epochs=60' if library == 'mmdet' else 'train_cfg.max_iters=30'
    cli('train', 'my.py', '--cfg-options', steps, 'randomness.seed=0', 'param_scheduler.0.end=2', *quiet)
    model, image = 'work_dirs/my/final_merged.pth', next(root.rglob('0.tif'))
    cli('export', model, 'model.onnx')
    cli('predict', model, image, '--out', 'out', '--score-thr', 0)
    values = np.dstack([np.asarray(Image.open(image), np.float32)] * 3)
    found = onnxruntime.InferenceSession('model.onnx').run(None, dict(image=values))
    if library == 'mmseg':
        assert np.array_equal(found[0], Image.open('out/0.png'))
        assert (found[0] == MASK).mean() > 0.8
    else:
        np.testing.assert_allclose(
            found[0][0], json.loads((tmp_path / 'out/0.json').read_text())['bboxes'][0], atol=0.1
        )
    assert np.asarray(Image.open('out/0.jpg')).std() > 20
    with pytest.raises(SystemExit, match='has 8 bits, and the model is for deeper ones'):
        cli('predict', model, photo(tmp_path / 'photo.jpg'), '--out', 'out')


def test_mixed_depths_are_refused_unless_8_bits_serve_all(tmp_path):
    root = mask_folder(tmp_path / 'data')
    (root / 'images/0.jpg').unlink()
    put(root / 'images/0.png', MASK.astype(np.uint16) * 60000)
    assert init(root)[0].train_pipeline[0] == dict(type='LoadImageFromFile')
    put(root / 'images/0.png', MASK.astype(np.uint16) * 600)
    with pytest.raises(SystemExit, match=r'is uint16, and most are uint8: .*0\.png'):
        init(root)


@pytest.mark.parametrize(
    'change',
    [
        lambda root: put(root / 'Annotations/3.xml', xml('cat')),
        lambda root: put(root / 'JPEGImages/3.jpg', MASK * 200),
        lambda root: [next(root.rglob(f'3.{ending}')).unlink() for ending in ('xml', 'jpg')],
    ],
)
def test_a_run_stops_once_the_folder_has_changed_and_names_the_command_that_helps(change, tmp_path):
    cfg, _ = init(root := voc_folder(tmp_path / 'my data'), '--classes', 'dog', 'cat')
    change(root)
    with pytest.raises(ExpandError, match='has changed since init'):
        runner(cfg, tmp_path / 'run').call_hook('before_run')
    with pytest.raises(SystemExit, match=r'has changed since init: .*/3\.') as refusal:
        cli('train', tmp_path / 'my.py')
    cli(*shlex.split(str(refusal.value).partition('expand-mm')[2].removesuffix('.')))
    cli('check', tmp_path / 'my.py')
    assert Config.fromfile(tmp_path / 'my.py').classes == ['dog', 'cat']


def test_touched_files_are_unchanged_and_new_ones_are_named(tmp_path, capsys):
    init(root := voc_folder(tmp_path / 'data'))
    os.utime(root / 'Annotations/3.xml', (0, 0))
    voc_folder(root, prefix='new', count=1)
    cli('check', tmp_path / 'my.py')
    assert 'Annotations/new0.xml' in capsys.readouterr().out.partition('new since init are left out')[2]


def test_force_keeps_the_users_own_files_and_a_refusal_keeps_everything(tmp_path):
    init(root := mask_folder(tmp_path / 'data'))
    notes = put(tmp_path / 'my_splits/notes.txt', 'mine')
    init(root)
    before = {path: path.read_bytes() for path in tmp_path.glob('my_splits/**/*.*')}
    with pytest.raises(SystemExit, match='no such folder'):
        init(root, '--val', 'nowhere')
    assert {path: path.read_bytes() for path in tmp_path.glob('my_splits/**/*.*')} == before
    assert notes in before


def test_a_config_of_format_2_gives_the_same_samples(tmp_path):
    """Release 0.3.1 wrote this for such a folder. Never edit its text."""
    root = mask_folder(tmp_path / 'data', mask=MASK * 255)
    names = put(tmp_path / 'old_splits/train.txt', '0\n1\n')
    text = f"""_base_ = {str(our_config('starters/unet.py'))!r}

expand = dict(type='CK', r=4)
classes = ['class_0', 'class_255']
size = (64, 48)  # the width and height that images are scaled to
crop = (48, 64)  # height and width
model = dict(data_preprocessor=dict(size=crop), decode_head=dict(num_classes=len(classes)))
train_cfg = dict(max_iters=3000, val_interval=750)

data = dict(type='BaseSegDataset', data_root={str(root)!r}, metainfo=dict(classes=classes))
data = dict(data, data_prefix=dict(img_path='images', seg_map_path='masks'), img_suffix='.jpg', seg_map_suffix='.png')
train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[2]['scale'] = test_pipeline[1]['scale'] = size
train_pipeline[3]['crop_size'] = crop
mask_values = dict(type='MaskValues', values=[0, 255], ignore=[])
train_pipeline.insert(2, mask_values)
test_pipeline.insert(3, mask_values)
train_dataloader = dict(dataset=dict(data, ann_file={str(names)!r}, pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data, ann_file={str(names)!r}, pipeline=test_pipeline, test_mode=True))
test_dataloader = dict(dataset=dict(data, ann_file={str(names)!r}, pipeline=test_pipeline, test_mode=True))
"""
    cli('check', put(tmp_path / 'old.py', text))
    sample = runner(Config.fromfile(tmp_path / 'old.py'), tmp_path / 'run').val_dataloader.dataset[1]
    assert np.array_equal(sample['data_samples'].gt_sem_seg.data[0], MASK)
    assert np.array_equal(sample['inputs'].permute(1, 2, 0), cv2.imread(str(root / 'images/1.jpg')))


def test_the_guard_watches_the_folder_that_the_config_reads(tmp_path):
    init(voc_folder(tmp_path / 'old/data'), '--model', 'resnet')
    config = shutil.copytree(tmp_path / 'old', tmp_path / 'new') / 'my.py'
    put(tmp_path / 'old/data/Annotations/0.xml', xml('dog'))
    cli('check', config)
    put(tmp_path / 'new/data/Annotations/1.xml', xml('cat'))
    with pytest.raises(SystemExit, match=r'has changed since init: .*new/data/Annotations/1\.xml'):
        cli('check', config)
    shutil.rmtree(tmp_path / 'new/data/Annotations')  # Only the images were taken along.
    cli('check', config)
