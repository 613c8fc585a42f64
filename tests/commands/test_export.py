"""Exporting and predicting, with trained models."""

import argparse
import json
import re

import mmcv
import numpy as np
import onnx
import pytest
import torch
from mmengine.config import Config
from PIL import Image
from runs import CK, ROOT, cli, config, python, scores_in, train

from expand_mm.export import heads, resizing


@pytest.fixture(scope='module', params=['detector', 'segmentor'])
def job(request, data, tmp_path_factory):
    folder, detects = tmp_path_factory.mktemp(request.param), request.param == 'detector'
    length = dict(train_cfg__max_epochs=30) if detects else dict(train_cfg__max_iters=40)
    train(config(request.param, data, expand=CK, default_hooks__checkpoint__interval=99, **length), folder)
    checkpoint, merged = (folder / 'last_checkpoint').read_text(), folder / 'final_merged.pth'
    cli('export', checkpoint, folder / 'model.onnx')
    images = next(data.rglob('JPEGImages' if detects else 'leftImg8bit/val'))
    return argparse.Namespace(folder=folder, detects=detects, checkpoint=checkpoint, merged=merged, images=images)


def test_onnx_scores_as_pytorch_does(job, tmp_path):
    for name in ('model.onnx', 'final_merged.pth'):
        cli('test', job.folder / 'final_merged.py', job.folder / name, '--work-dir', tmp_path / name)
    ours, expected = scores_in(tmp_path / 'model.onnx'), scores_in(tmp_path / 'final_merged.pth')
    assert ours == pytest.approx(expected, abs=1e-3 if job.detects else 0.1)
    assert expected['pascal_voc/mAP' if job.detects else 'mIoU'] > (0.3 if job.detects else 30)


def test_the_documented_lines_run_without_torch(job, tmp_path):
    code = re.search(r'```python\n(import json.*?)```', (ROOT / 'docs/own-data.md').read_text(), re.DOTALL)[1]
    (tmp_path / 'run.py').write_text(code)
    (tmp_path / 'model.onnx').write_bytes((job.folder / 'model.onnx').read_bytes())
    Image.open(next(job.images.rglob('*.*g'))).resize((333, 201)).save(tmp_path / 'photo.jpg')
    printed = python(tmp_path / 'run.py', cwd=tmp_path, without=['torch', 'expand_mm']).stdout
    assert re.search('ring|square|triangle' if job.detects else 'road', printed)


def test_int8_is_smaller_and_reports_both_scores(job, tmp_path, capsys):
    cli('export', job.merged, tmp_path / 'int8.onnx', '--int8')
    printed = capsys.readouterr().out
    assert all(words in printed for words in ('agree with PyTorch', 'parameters', 'GFLOPs', 'file size', 'latency'))
    before, after = (
        float(re.search(rf'\| {name}(?: +\| [^|]+){{2}}\| (\S+)', printed)[1]) for name in ('FP32', 'INT8')
    )
    assert after > 0.9 * before > 0
    assert (tmp_path / 'int8.onnx').stat().st_size < 0.6 * (job.folder / 'model.onnx').stat().st_size
    classes = json.loads(onnx.load(tmp_path / 'int8.onnx').metadata_props[0].value)
    assert classes[0] == ('ring' if job.detects else 'road')


def test_a_graph_that_differs_is_not_written(job, tmp_path, monkeypatch):
    if job.detects:
        monkeypatch.setattr(heads, '_best', lambda scores, cfg: scores * 0.9)
    else:
        monkeypatch.setattr(resizing, '_pad', lambda x, *_: x.flip(0))
    with pytest.raises(SystemExit, match=r'is not written|does not prepare'):
        cli('export', job.merged, tmp_path / 'model.onnx', '--images', job.images)
    assert not list(tmp_path.iterdir())


def test_refusals(job, tmp_path):
    (tmp_path / 'junk.onnx').write_text('junk')
    plain, other = job.folder / 'final_merged.py', 'test_dataloader.dataset.metainfo.classes=[road]'
    for arguments, message in [
        (['export', job.merged, job.folder / 'model.onnx'], 'pass --force'),
        (['export', job.merged, tmp_path / 'm.onnx', '--images', tmp_path], 'holds no images'),
        (['predict', job.merged, job.images, '--out', job.images], 'could replace'),
        (['test', plain, tmp_path / 'junk.onnx', '--work-dir', tmp_path], 'junk.onnx is damaged'),
        (
            ['test', plain, job.folder / 'model.onnx', '--work-dir', tmp_path, '--skip-check', '--cfg-options', other],
            'classes',
        ),
    ]:
        with pytest.raises(SystemExit, match=message):
            cli(*arguments)


@pytest.mark.filterwarnings('error:.* is out of bounds')
def test_predictions_are_the_stock_apis_and_land_in_the_folder_given(job, tmp_path):
    cli('predict', job.checkpoint, job.images, '--out', tmp_path, '--score-thr', 0.1)
    images = sorted(job.images.rglob('*.*g'))
    names = [tmp_path / image.relative_to(job.images) for image in images]
    assert sorted(tmp_path.rglob('*.jpg')) == [name.with_suffix('.jpg') for name in names]
    cfg = Config.fromfile(job.folder / 'final_merged.py')
    if job.detects:
        from mmdet.apis import inference_detector, init_detector

        found = inference_detector(init_detector(cfg, str(job.merged), device='cpu'), str(images[0])).pred_instances
        written = json.loads(names[0].with_suffix('.json').read_text())
        assert np.allclose(written['bboxes'], found.bboxes[found.scores >= 0.1], atol=1e-2)
        assert written['names'][0] == ('ring', 'square', 'triangle')[found.labels[0]]
    else:
        from mmseg.apis import inference_model, init_model

        cfg.test_pipeline = [step for step in cfg.test_dataloader.dataset.pipeline if 'Annot' not in step['type']]
        found = inference_model(init_model(cfg, str(job.merged), device='cpu'), str(images[0])).pred_sem_seg.data[0]
        assert (np.asarray(Image.open(names[0])) == found.numpy()).mean() > 0.999


@pytest.mark.parametrize('interpolation', ['area', 'bilinear'])
@pytest.mark.parametrize('size', [(24, 32), (48, 64), (96, 128), (61, 47), (13, 90), (9, 11)])
def test_resizing_is_opencvs_to_one_grey_level(size, interpolation):
    image = torch.randint(256, (*size, 3), dtype=torch.uint8)
    ours = resizing._resize(image.permute(2, 0, 1).float(), torch.tensor(size), torch.tensor([24, 32]), interpolation)
    expected = torch.from_numpy(mmcv.imresize(image.numpy(), (32, 24), interpolation=interpolation))
    assert (ours.permute(1, 2, 0) - expected).abs().max() <= 1


def test_enlarging_by_area_takes_opencvs_pixel_on_every_boundary():
    for width in range(20, 400, 3):
        image = torch.randint(256, (2, width, 3), dtype=torch.uint8)
        sizes = torch.tensor([2, width]), torch.tensor([2, width + 32])
        ours = resizing._resize(image.permute(2, 0, 1).float(), *sizes, 'area').permute(1, 2, 0)
        expected = torch.from_numpy(mmcv.imresize(image.numpy(), (width + 32, 2), interpolation='area'))
        assert (ours - expected).abs().max() <= 1, width
