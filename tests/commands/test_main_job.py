"""Train, merge and evaluate, through our scripts and the stock ones."""

import argparse
import json
import os
import socket
import subprocess
import sys

import mmengine
import pytest
import torch
from mmengine.config import Config
from runs import CK, EMA, ROOT, cli, config, python, runner, scores_in, train, weights, write
from torch.testing import assert_close

from expand_mm.stock import stock_path

OTHER = dict(mmdet='mmseg', mmseg='mmdet')
HEADLINE = dict(mmdet='pascal_voc/mAP', mmseg='mIoU')


@pytest.fixture(scope='module', params=['detector', 'segmentor'])
def job(request, data, tmp_path_factory):
    """A run of the stock train script, with the other library absent, and its merge."""
    folder, task = tmp_path_factory.mktemp(request.param), request.param
    length = dict(train_cfg__max_epochs=12, default_hooks__checkpoint__interval=12) if task == 'detector' else {}
    cfg = config(task, data, expand=dict(CK, r=8), model__backbone__expand=CK, custom_hooks=EMA, **length)
    library, path = cfg.default_scope, write(cfg, folder / 'expanded.py')
    options = ['--work-dir', folder, '--cfg-options', 'expand.r=2']
    python(stock_path(library, 'tools/train.py'), path, *options, without=[OTHER[library]])
    checkpoint = (folder / 'last_checkpoint').read_text()
    python('tools/merge_ckpt.py', checkpoint, folder / 'merged.pth', without=list(OTHER))
    last = json.loads(next(folder.glob('*/vis_data/scalars.json')).read_text().splitlines()[-1])
    assert last[HEADLINE[library]] > 0.02
    return argparse.Namespace(folder=folder, library=library, checkpoint=checkpoint, validation=last, task=task)


@pytest.mark.parametrize('merged', [True, False], ids=['merged', 'training checkpoint'])
def test_stock_script_matches_the_last_validation_without_the_plugin(merged, job, tmp_path):
    checkpoint = job.folder / 'merged.pth' if merged else job.checkpoint
    script = stock_path(job.library, 'tools/test.py')
    python(script, job.folder / 'merged.py', checkpoint, '--work-dir', tmp_path, without=['expand_mm'])
    scores = scores_in(tmp_path)
    assert HEADLINE[job.library] in scores
    assert scores == pytest.approx({name: job.validation[name] for name in scores}, abs=2e-3, rel=2e-3)


@pytest.mark.parametrize('config_name', ['merged.py', 'expanded.py'])
def test_our_script_takes_either_config_with_either_file(config_name, job, tmp_path):
    for index, checkpoint in enumerate([job.folder / 'merged.pth', job.checkpoint]):
        cli('test', job.folder / config_name, checkpoint, '--work-dir', tmp_path / str(index))
        scores = scores_in(tmp_path / str(index))
        assert any(name.endswith('mPrecision') for name in scores)
        assert scores == pytest.approx({name: job.validation[name] for name in scores}, abs=2e-3, rel=2e-3)


def test_our_script_saves_predictions_and_pictures(job, tmp_path):
    out = tmp_path / ('boxes.pkl' if job.task == 'detector' else 'masks')
    options = [
        '--out',
        out,
        '--show-dir',
        tmp_path / 'pictures',
        '--cfg-options',
        f'visualizer.name={tmp_path.name}',
    ]
    cli('test', job.folder / 'merged.py', job.folder / 'merged.pth', '--work-dir', tmp_path, *options)
    assert len(mmengine.load(out)) == 4 if job.task == 'detector' else len(list(out.glob('*.png'))) == 2
    assert len(list((tmp_path / 'pictures').glob('*.[jp][pn]g'))) == (4 if job.task == 'detector' else 2)


def test_merged_file_serves_the_inference_apis(job, data):
    paths = str(job.folder / 'merged.py'), str(job.folder / 'merged.pth')
    if job.task == 'detector':
        from mmdet.apis import DetInferencer as Inferencer
        from mmdet.apis import init_detector as init
    else:
        from mmseg.apis import MMSegInferencer as Inferencer
        from mmseg.apis import init_model as init
    first = 'ring' if job.task == 'detector' else 'road'
    model = init(*paths, device='cpu')
    assert model.dataset_meta['classes'][0] == first
    model.load_state_dict(torch.load(paths[1], weights_only=True)['state_dict'])
    inferencer = Inferencer(model=None if job.task == 'detector' else paths[0], weights=paths[1], device='cpu')
    assert inferencer.model.dataset_meta['classes'][0] == first
    assert len(inferencer(str(next(data.rglob('*_leftImg8bit.png'))))['predictions'])


def test_plain_config_is_the_original_one(job, data):
    plain = Config.fromfile(job.folder / 'merged.py')
    assert 'expand' not in plain
    assert 'work_dir' not in plain
    assert plain.model == config(job.task, data).model


def test_test_time_augmentation(data, tmp_path):
    trained = train(config('segmentor', data, expand=CK), tmp_path)
    flips = [[dict(type='RandomFlip', prob=0.0)], [dict(type='LoadAnnotations')], [dict(type='PackSegInputs')]]
    pipeline = [dict(type='LoadImageFromFile'), dict(type='TestTimeAug', transforms=flips)]
    cfg = config(
        'segmentor', data, model__backbone__expand=CK, tta_model=dict(type='SegTTAModel'), tta_pipeline=pipeline
    )
    cli('test', write(cfg, tmp_path / 'tta.py'), tmp_path / 'iter_4.pth', '--tta', '--work-dir', tmp_path / 'tta')
    assert scores_in(tmp_path / 'tta')['mIoU'] == pytest.approx(
        trained.message_hub.get_scalar('val/mIoU').current(), abs=0.02
    )


def test_coco_format_goes_through_the_stock_metric(data, tmp_path):
    images = data / 'VOCdevkit/VOC2007/JPEGImages'
    labels = dict(
        images=[dict(id=i, file_name=f'{i:06d}.jpg', width=160, height=120) for i in range(4)],
        annotations=[
            dict(id=i + 1, image_id=i, category_id=1, bbox=[9, 9, 30, 30], area=900, iscrowd=0) for i in range(4)
        ],
        categories=[dict(id=i + 1, name=name) for i, name in enumerate(['ring', 'square', 'triangle'])],
        info={},
    )
    mmengine.dump(labels, tmp_path / 'labels.json')
    cfg = config('detector', data, expand=CK, model__test_cfg__conf_thr=0, model__test_cfg__score_thr=0)
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.dataset.update(type='CocoDataset', ann_file=str(tmp_path / 'labels.json'))
        loader.dataset.data_prefix = dict(img=str(images))
    cfg.val_evaluator = cfg.test_evaluator = dict(type='CocoMetric', ann_file=str(tmp_path / 'labels.json'))
    expected = train(cfg, tmp_path).message_hub.get_scalar('val/coco/bbox_mAP_50').current()
    plain = Config.fromfile(tmp_path / 'final_merged.py')
    plain.load_from = str(tmp_path / 'final_merged.pth')
    assert runner(plain, tmp_path / 'test').test()['coco/bbox_mAP_50'] == expected


def test_importing_the_plugin_changes_nothing(data, tmp_path):
    cfg = config('segmentor', data, custom_hooks=EMA, train_dataloader__sampler__shuffle=True)
    for key in ('custom_imports', 'precision_recall', 'channels_last'):
        cfg.pop(key)
    path = write(cfg, tmp_path / 'plain.py')
    python(stock_path('mmseg', 'tools/train.py'), path, '--work-dir', tmp_path / 'stock', without=['expand_mm'])
    cli('train', path, '--work-dir', tmp_path / 'ours')
    assert_close(weights(tmp_path / 'ours/iter_4.pth'), weights(tmp_path / 'stock/iter_4.pth'), rtol=0, atol=0)
    assert sorted(path.name for path in (tmp_path / 'ours').glob('*.p*')) == [
        'final_merged.pth',
        'final_merged.py',
        'iter_2.pth',
        'iter_4.pth',
        'plain.py',
    ]


RANK_HOOK = """
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class SaveEachRank(Hook):
    def after_train(self, runner):
        state = runner.optim_wrapper.optimizer.state_dict()['state']
        torch.save([dict(runner.model.module.named_parameters()), state], f'{runner.work_dir}/rank{runner.rank}.pth')
"""


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason='two ranks need two GPUs, or none')
def test_two_ranks_keep_identical_factors(data, tmp_path):
    train(config('segmentor', data), tmp_path / 'plain')
    (tmp_path / 'rank_hook.py').write_text(RANK_HOOK)
    cfg = config('segmentor', data, expand=dict(CK, decay_epochs=500), load_from=str(tmp_path / 'plain/iter_4.pth'))
    cfg.merge_from_dict({'randomness.diff_rank_seed': True, 'custom_hooks': [*EMA, dict(type='SaveEachRank')]})
    path = write(cfg, tmp_path / 'ranks.py')
    path.write_text(path.read_text() + "custom_imports = dict(imports=['rank_hook'])\n")
    with socket.socket() as free:
        free.bind(('127.0.0.1', 0))
        port = free.getsockname()[1]
    env = {**os.environ, 'PYTHON': sys.executable, 'PORT': str(port), 'PYTHONPATH': str(tmp_path)}
    subprocess.run([ROOT / 'tools/dist_train.sh', path, '2', '--work-dir', tmp_path], env=env, check=True, timeout=300)
    first, second = (torch.load(tmp_path / f'rank{rank}.pth') for rank in range(2))
    assert 'input_frame' in first[1][0]['expand_mm']
    assert_close(first, second, rtol=0, atol=0)
    assert (
        'time constant of 500 steps' in next(tmp_path.glob('2*/*[0-9].log')).read_text()
    )  # Two ranks see all 8 images a step.
    assert list(weights(tmp_path / 'final_merged.pth')) == list(weights(tmp_path / 'plain/iter_4.pth'))
