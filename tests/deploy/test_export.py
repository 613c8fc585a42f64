"""Exporting and predicting, with trained models."""

import argparse
import json
import re

import cv2
import numpy as np
import pytest
import torch
from devices import assert_fits_devices, assert_same_in_other_runtimes
from mmengine.config import Config
from PIL import Image
from runs import CK, ROOT, cli, config, python, scores_in, train

import expand_mm
from expand_mm.deploy.export import heads, int8, quantising, segmentors, whole


@pytest.fixture(scope='module', params=['detector', 'segmentor'])
def job(request, data, tmp_path_factory):
    folder, detects = tmp_path_factory.mktemp(request.param), request.param == 'detector'
    length = dict(train_cfg__max_epochs=30) if detects else dict(train_cfg__max_iters=40)
    train(config(request.param, data, expand=CK, default_hooks__checkpoint__interval=99, **length), folder)
    checkpoint, merged = (folder / 'last_checkpoint').read_text(), folder / 'final_merged.pth'
    cli('export', checkpoint, folder / 'model.onnx')
    cli('export', merged, folder / 'raw.onnx', '--raw', '--batch', 2)
    cli('export', merged, folder / 'int8.onnx', '--int8')
    cli('export', merged, folder / 'raw_int8.onnx', '--raw', '--int8')
    images = next(data.rglob('JPEGImages' if detects else 'leftImg8bit/val'))
    return argparse.Namespace(
        folder=folder,
        detects=detects,
        checkpoint=checkpoint,
        merged=merged,
        images=images,
        image=min(images.rglob('*.*g')),
    )


@pytest.mark.parametrize('name', ['model.onnx', 'raw.onnx'])
def test_onnx_scores_as_pytorch_does(name, job, tmp_path):
    for each in (name, 'final_merged.pth'):
        cli('test', job.folder / 'final_merged.py', job.folder / each, '--work-dir', tmp_path / each)
    ours = scores_in(tmp_path / name)
    expected = scores_in(tmp_path / 'final_merged.pth')
    assert ours == pytest.approx(expected, abs=2e-3 if job.detects else 0.1)
    assert expected['pascal_voc/mAP' if job.detects else 'mIoU'] > (0.3 if job.detects else 30)


def test_a_raw_file_gives_the_same_in_three_runtimes(job):
    path = str(job.folder / 'raw.onnx')
    model = expand_mm.load(path)
    (batch,) = model.inputs_for(model.read(job.image))
    assert batch.shape[0] == 2
    assert_same_in_other_runtimes(path, batch)


@pytest.mark.parametrize('name', ['model.onnx', 'raw.onnx', 'raw_int8.onnx'])
def test_the_documented_rules_of_tensorrt_and_rknn_hold(name, job):
    assert_fits_devices(job.folder / name, is_raw=name != 'model.onnx')


def test_every_file_loads_as_the_same_predictor(job):
    expected = expand_mm.load(job.merged)(job.image)
    for name in ('model.onnx', 'raw.onnx', job.checkpoint):
        model = expand_mm.load(job.folder / name)
        assert model.classes[0] == ('ring' if job.detects else 'road')
        model.score_thr = expand_mm.load(job.merged).score_thr
        for image in (job.image, np.asarray(Image.open(job.image))):
            found = model(image)
            if job.detects:
                assert found.labels.tolist() == expected.labels.tolist() != []
                assert np.allclose(found.boxes, expected.boxes, atol=0.5)
                assert np.allclose(found.scores, expected.scores, atol=0.02)
            else:
                assert (found.mask == expected.mask).mean() > 0.995
        for bad, message in ((np.zeros((8, 8, 3)), 'for uint8'), (np.zeros((3, 8, 8), np.uint8), 'height x width')):
            with pytest.raises(expand_mm.ExpandError, match=message):
                model(bad)


def test_an_onnx_file_runs_without_torch_and_other_commands_say_what_they_need(job, tmp_path):
    hidden = ['torch', 'mmengine', 'mmcv', 'mmdet', 'mmseg', 'onnx', 'timm']
    code = 'import sys, expand_mm\nfor path in sys.argv[2:]: print(type(expand_mm.load(path)(sys.argv[1])).__name__)'
    (tmp_path / 'run.py').write_text(code)
    done = python(tmp_path / 'run.py', job.image, job.folder / 'model.onnx', job.folder / 'raw.onnx', without=hidden)
    assert done.stdout.split() == ['Detections' if job.detects else 'Segmentation'] * 2

    (script := tmp_path / 'command.py').write_text('from expand_mm.cli import main\nmain()')
    assert 'predict' in python(script, '--help', without=hidden).stdout
    for _ in range(2):
        python(
            script, 'predict', job.folder / 'raw.onnx', job.image, '--out', tmp_path / 'a', '--force', without=hidden
        )
    assert len(list(tmp_path.glob('a/*'))) == 2
    for words in (['train', 'my.py'], ['predict', job.merged, job.image, '--out', tmp_path / 'b']):
        assert re.fullmatch(
            r'error: this (command )?needs .*\n', python(script, *words, without=hidden, check=False).stderr
        )


def test_the_report_has_the_stock_scores_and_the_threshold_has_the_best_f1(job, tmp_path):
    plain = job.folder / 'final_merged.py'
    cli('test', plain, job.merged, '--work-dir', tmp_path / 'test')
    stock = scores_in(tmp_path / 'test')
    for name in ('final_merged.pth', 'model.onnx'):
        cli('report', plain, job.folder / name, '--out', tmp_path, '--force')
        scores = json.loads((tmp_path / 'scores.json').read_text())
        if job.detects:
            assert scores['mAP50'] == pytest.approx(100 * stock['pascal_voc/mAP'], abs=0.2)
            assert 0 < scores['mAP50-95'] < scores['mAP50']
            assert scores['score_thr'] == expand_mm.load(job.folder / name).facts.score_thr
            recall, precision = (stock[f'pascal_voc/m{name}'] for name in ('Recall', 'Precision'))
            assert scores['F1'] >= 200 * recall * precision / max(recall + precision, 1e-9) - 0.01
        else:
            assert scores['mIoU'] == pytest.approx(stock['mIoU'], abs=0.1)
            assert scores['classes']['road']['recall'] == pytest.approx(stock['Recall.road'], abs=0.1)
    assert not re.search('(src|href)="(?!data:)', (tmp_path / 'report.html').read_text())
    with pytest.raises(SystemExit, match='pass --force'):
        cli('report', plain, job.merged, '--out', tmp_path)


def test_a_video_gets_a_prediction_for_each_frame(job, tmp_path):
    frame = cv2.imread(str(job.image))
    writer = cv2.VideoWriter(str(tmp_path / 'clip.avi'), cv2.VideoWriter.fourcc(*'MJPG'), 5, frame.shape[1::-1])
    for _ in range(3):
        writer.write(frame)
    writer.release()
    command = ['predict', job.folder / 'model.onnx', tmp_path / 'clip.avi', '--out', tmp_path / 'out']
    cli(*command)
    assert cv2.VideoCapture(str(tmp_path / 'out/clip.mp4')).get(cv2.CAP_PROP_FRAME_COUNT) == 3
    if job.detects:
        lines = (tmp_path / 'out/clip.jsonl').read_text().splitlines()
        assert [bool(json.loads(line)['names']) for line in lines] == [True] * 3
    else:
        assert len(list(tmp_path.glob('out/clip_masks/*.png'))) == 3
    with pytest.raises(SystemExit, match='pass --force'):
        cli(*command)
    cli(*command, '--force')
    (tmp_path / 'clip.avi').write_text('junk')
    with pytest.raises(SystemExit, match='cannot be read as a video'):
        cli(*command, '--force')


def test_an_onnx_model_replaces_only_what_predict_wrote(job, tmp_path):
    command = ['predict', job.folder / 'model.onnx', job.image, '--out', tmp_path, '--force']
    cli(*command)
    cli(*command)
    label = next(path for path in tmp_path.iterdir() if path.suffix != '.jpg')
    label.write_bytes(b'my own labels')
    with pytest.raises(SystemExit, match='is not from predict'):
        cli(*command)
    assert label.read_bytes() == b'my own labels'


def test_the_documented_lines_run_without_torch(job, tmp_path):
    code = re.search(r'```python\n(import json.*?)```', (ROOT / 'docs/export.md').read_text(), re.DOTALL)[1]
    (tmp_path / 'run.py').write_text(code)
    (tmp_path / 'model.onnx').write_bytes((job.folder / 'model.onnx').read_bytes())
    Image.open(next(job.images.rglob('*.*g'))).resize((333, 201)).save(tmp_path / 'photo.jpg')
    printed = python(tmp_path / 'run.py', cwd=tmp_path, without=['torch', 'expand_mm']).stdout
    assert re.search('ring|square|triangle' if job.detects else 'road', printed)


def printed_scores(printed):
    return [float(re.search(rf'\| {name}(?: +\| [^|]+){{2}}\| (\S+)', printed)[1]) for name in ('FP32', 'INT8')]


@pytest.mark.parametrize('file', ['int8.onnx', 'raw_int8.onnx'])
def test_int8_is_smaller_and_within_its_loss(file, job, tmp_path):
    assert (job.folder / file).stat().st_size < 0.6 * (job.folder / 'model.onnx').stat().st_size
    scores = []
    for name in ('model.onnx', file):
        cli('test', job.folder / 'final_merged.py', job.folder / name, '--work-dir', tmp_path / name)
        scores.append(scores_in(tmp_path / name).get('mIoU') or 100 * scores_in(tmp_path / name)['pascal_voc/mAP'])
    assert scores[1] >= scores[0] - 1


@pytest.mark.parametrize('labels', [True, False])
def test_int8_keeps_the_convs_in_float_that_it_would_spoil(labels, job, tmp_path, capsys):
    """The same function, with two channels of a far wider range, as pretrained depthwise nets have."""
    content = torch.load(job.merged)
    pairs = [(key[:-7], key[:-10] + 'conv2') for key in content['state_dict'] if re.search(r'\d\.bn1\.weight', key)]
    if not job.detects:
        pairs = [('backbone.encoder.0.0.convs.0.bn', 'backbone.encoder.0.0.convs.1.conv')]
    for norm, conv in pairs:
        for key in ('weight', 'bias'):
            content['state_dict'][f'{norm}.{key}'][:2] *= 1e4
        content['state_dict'][f'{conv}.weight'][:, :2] /= 1e4
    torch.save(content, tmp_path / 'wide.pth')
    command = ['export', tmp_path / 'wide.pth', tmp_path / 'm.onnx', '--int8', '--force']
    command += [] if labels else ['--images', job.images]
    cli(*command, '--max-loss', 100)
    before, after = printed_scores(capsys.readouterr().out)
    assert after < before - 5
    cli(*command, '--max-loss', 5)
    printed = capsys.readouterr().out
    before, after = printed_scores(printed)
    assert after >= before - 5
    assert ('against FP32' in printed) != labels


def test_int8_that_cannot_keep_its_loss_is_not_written(job, tmp_path, monkeypatch):
    monkeypatch.setattr(quantising, 'MOST_ACTIVATION', 0.01)
    monkeypatch.setattr(int8, 'MOST_IN_FLOAT', 0.25)  # A ResNet can do without a few of its convs.
    with pytest.raises(SystemExit, match=r'INT8 loses .* nothing is written'):
        cli('export', job.merged, tmp_path / 'm.onnx', '--int8')
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize('form', [[], ['--raw']])
def test_a_graph_that_differs_is_not_written(form, job, tmp_path, monkeypatch):
    owner, name = (heads, '_rows') if job.detects else (segmentors.Logits, 'forward')
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: sound(*args).flip(1) * 0.9)
    with pytest.raises(SystemExit, match=r'is not written|does not prepare'):
        cli('export', job.merged, tmp_path / 'model.onnx', '--images', job.images, *form)
    assert not list(tmp_path.iterdir())


def test_masks_that_are_coarser_than_promised_are_not_written(job, tmp_path, monkeypatch):
    if job.detects:
        pytest.skip('a detector has no mask')
    monkeypatch.setattr(whole.WholeSegmentor, 'fine_shape', lambda _, own, scaled: own // 8)
    with pytest.raises(SystemExit, match='is not written'):
        cli('export', job.merged, tmp_path / 'model.onnx')


def test_refusals(job, tmp_path):
    (tmp_path / 'junk.onnx').write_text('junk')
    plain, other = job.folder / 'final_merged.py', 'test_dataloader.dataset.metainfo.classes=[road]'
    for arguments, message in [
        (['export', job.merged, job.folder / 'model.onnx'], 'pass --force'),
        (['export', job.merged, tmp_path / 'm.onnx', '--images', tmp_path], 'holds no images'),
        (['export', job.merged, tmp_path / 'm.onnx', '--batch', 2], 'needs --raw'),
        (['export', job.merged, tmp_path / 'm.onnx', '--max-loss', 2], 'needs --int8'),
        (['export', job.merged, tmp_path / 'm.onnx', '--int8', '--images', job.image], 'at least two'),
        (['predict', job.merged, job.images, '--out', tmp_path, '--device', 'cuda:99'], 'cannot be used'),
        (['predict', job.folder / 'raw.onnx', job.images, '--out', tmp_path, '--device', 'tpu'], 'cannot run on'),
        (['predict', job.merged, job.images, '--out', job.images], 'could replace'),
        (['test', plain, tmp_path / 'junk.onnx', '--work-dir', tmp_path], 'junk.onnx is damaged'),
        (
            ['test', plain, job.folder / 'model.onnx', '--work-dir', tmp_path, '--skip-check', '--cfg-options', other],
            'classes',
        ),
    ]:
        with pytest.raises(SystemExit, match=message):
            cli(*arguments)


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
