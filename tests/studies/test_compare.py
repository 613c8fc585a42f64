import csv
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from mmengine.config import Config
from overflows import overflowing
from runs import ROOT, cli, config, train, write

from expand_mm.studies.comparison import runs, workers
from expand_mm.studies.comparison.metrics import choose_metrics, direction, in_points
from expand_mm.studies.comparison.report import rows_text, summary
from expand_mm.studies.comparison.rows import Row, paired_interval
from expand_mm.studies.comparison.variants import runs_of, variants_of


def rows_of(variant, scores, lr=0.1, metric='mIoU'):
    return [
        Row(variant, lr, 0, seed, 'ok', 1.0, {metric: score})
        if score
        else Row(variant, lr, 0, seed, 'diverged', 1.0, {})
        for seed, score in enumerate(scores)
    ]


def test_interval_is_students():
    assert paired_interval([1, 2, 3]) == pytest.approx((2, 4.3027 / 3**0.5), rel=1e-4)


@pytest.mark.parametrize(
    ('scores', 'expected'),
    [
        ([31.1, 41, 50.9], '+1.0 [+0.8, +1.2] | better'),
        ([28.9, 39, 49.1], '-1.0 [-1.2, -0.8] | worse'),
        ([33, 39, 51], '+1.0 [-4.0, +6.0] | within the noise'),
        ([33, None, 51], 'within the noise: too few seeds to tell, on 2 of 3 pairs'),
        ([33, None, None], 'one pair: too few seeds to tell'),
        ([None, None, None], '0, 3 diverged'),
    ],
)
def test_differences_are_paired_by_seed(scores, expected):
    text = summary(rows_of('plain', [30, 40, 50]) + rows_of('CK', scores), ['mIoU'], 'val')
    assert expected in ' '.join(text.split())


def test_best_rate_at_the_edge_is_called_out():
    rows = rows_of('plain', [30], 0.1) + rows_of('plain', [35], 0.2)
    assert 'best at lr 0.2. That is at the edge' in summary(rows, ['mIoU'], 'val')
    assert 'best at lr 0.2.\n' in summary(rows + rows_of('plain', [None], 0.4), ['mIoU'], 'val')


PLAIN = rows_of('plain', [30, 40, 50, 60, 70])
START = Row('load_from', 0, 0, 0, 'ok', None, dict(mIoU=52.0), is_trained=False)


@pytest.mark.parametrize(
    ('rows', 'split', 'expected'),
    [
        (PLAIN + rows_of('CK', [31, 41, 51, 61, 71.1]), 'val', "confirm the gain of 'CK' at lr 0.1"),
        (PLAIN + rows_of('CK', [31, 41, 51, 61, 71.1]), 'test', "train with 'CK' at lr 0.1"),
        (PLAIN + rows_of('CK', [29, 39, 49, 59, 69.1]), 'test', 'keep the plain config, which did best'),
        (PLAIN + rows_of('CK', [31, 39, 51, 59, 70]), 'val', 'only ties'),
        (PLAIN[:2] + rows_of('CK', [31, 39]), 'val', 'at least 5 seeds'),
        (PLAIN + rows_of('CK', [None] * 5), 'val', 'no variant has finished'),
        ([START, *PLAIN, *rows_of('CK', [31, 41, 51, 61, 71.1])], 'val', 'keep the checkpoint in load_from'),
        ([START, *PLAIN, *rows_of('CK', [35, 45, 55, 65, 75.1])], 'test', "train with 'CK'"),
        (PLAIN, 'val', '--lrs 0.05 0.1 0.2.'),
        (PLAIN + rows_of('plain', [1] * 5, 0.2), 'val', '--lrs 0.025 0.05 0.1.'),
        (PLAIN + rows_of('plain', [1] * 5, 0.05), 'val', '--lrs 0.1 0.2 0.4.'),
        (PLAIN + rows_of('plain', [1] * 5, 0.05) + rows_of('plain', [None], 1), 'val', '--lrs 0.1 and without'),
        (rows_of('plain', [None]) + rows_of('CK', [30]), 'val', '--lrs 0.00625 0.025.'),
        (rows_of('plain', [None]) + rows_of('CK', [None]), 'val', 'every run diverged'),
        (rows_of('plain', [0.1]) + rows_of('CK', [0.5]), 'val', 'nothing was learned'),
        ([*PLAIN, Row('CK', 0.1, 0, 0, 'failed', None, {})], 'val', 'failed runs'),
    ],
)
def test_the_last_sentence_says_what_to_do_next(rows, split, expected):
    last = summary(rows, ['mIoU'], split).splitlines()[-1]
    assert last.startswith('Next: ')
    assert expected in last


def test_names_stay_text():
    rows = rows_of('plain', [30]) + rows_of('=a|b', [31])
    assert r'=a\|b' in summary(rows, ['mIoU'], 'val')
    assert "'=a|b" in rows_text(rows, ['mIoU'], 'val')
    assert ',IoU.x/=1+1\n' in rows_text(rows, ['own/IoU.x/=1+1'], 'val')


def read(folder):
    with open(folder / 'rows.csv', newline='') as file:
        return list(csv.DictReader(file))


def test_runs_report_and_carry_on(data, tmp_path, capsys):
    path = write(config('segmentor', data), tmp_path / 'plain.py')
    broken = write(
        config('segmentor', data, model__decode_head__in_channels=5, model__decode_head__channels=5),
        tmp_path / 'broken.py',
    )
    common = ['compare', path, '--work-dir', tmp_path, '--seeds', 0]
    variants = ['--expand', 'CL', 'r=2', '--expand', 'type=CK act_cfg.type=ReLU']
    with pytest.raises(SystemExit, match=r'2 runs failed.*RuntimeError'):
        cli(*common, *variants, '--variant', 'broken', broken, '--lrs', 0.05, 1e30)
    rows = read(tmp_path)
    assert [row['status'] for row in rows] == ['ok'] * 3 + ['failed'] + ['diverged'] * 3 + ['failed']
    assert rows[1]['variant'] == 'CL r=2'
    assert all(float(rows[0][name]) > 0 for name in ('mIoU', 'mRecall', 'mPrecision'))
    table = (tmp_path / 'table.md').read_text()
    assert all(words in table for words in ('1 diverged', 'plain.py', '4 iterations of SGD', 'seeds', 'run time'))
    assert (tmp_path / 'curves.png').read_bytes().startswith(b'\x89PNG')

    trained = {path: path.stat().st_mtime_ns for path in tmp_path.glob('runs/*/train.json')}
    next(tmp_path.glob('runs/plain_lr0.05*/val.json')).unlink()  # as if interrupted while scoring
    capsys.readouterr()
    cli(*common, *variants)
    assert '3 runs, 2 of them already finished' in capsys.readouterr().out
    assert {path: path.stat().st_mtime_ns for path in trained} == trained
    assert read(tmp_path) == rows[:3]
    assert next(tmp_path.glob('earlier/*/table.md')).read_text() == table


def test_with_save_best_the_file_to_ship_is_scored_and_load_from_has_a_row(data, tmp_path, capsys):
    start = train(config('segmentor', data), tmp_path / 'start')
    early_stop = dict(type='EarlyStoppingHook', monitor='mIoU', patience=99)
    cfg = config('segmentor', data, load_from=str(tmp_path / 'start/iter_4.pth'), custom_hooks=[early_stop])
    cfg.default_hooks.checkpoint.update(save_best='mIoU', rule='less')  # so that the best is not the last
    cfg.train_cfg.update(max_iters=12, val_interval=2)
    cli('compare', write(cfg, tmp_path / 'my.py'), '--work-dir', tmp_path, '--seeds', 0)
    assert capsys.readouterr().out.splitlines()[-1].startswith('Next: ')
    first, *trained = read(tmp_path)
    assert (first['variant'], first['seed']) == ('load_from', '')
    assert float(first['mIoU']) == pytest.approx(start.message_hub.get_scalar('val/mIoU').current(), abs=0.01)
    for row, name in zip(trained, ('plain', 'CK'), strict=True):
        result = json.loads(next(tmp_path.glob(f'runs/{name}*/train.json')).read_text())
        curve = [scores['mIoU'] for _, scores in result['scores']]
        assert float(row['mIoU']) == pytest.approx(min(curve), abs=0.01)
        assert min(curve) < curve[-1] - 0.02


def test_a_start_for_other_classes_has_no_score_and_fails_nothing(data, tmp_path):
    train(config('segmentor', data, model__decode_head__num_classes=21, train_cfg__val_begin=99), tmp_path / 'start')
    cfg = config('segmentor', data, load_from=str(tmp_path / 'start/iter_4.pth'))
    cli('compare', write(cfg, tmp_path / 'my.py'), '--work-dir', tmp_path, '--seeds', 0, '--plain-only')
    assert [row['status'] for row in read(tmp_path)] == ['does not fit the model', 'ok']


def test_corruption_reaches_training_labels_alone(data, tmp_path):
    path = write(config('detector', data), tmp_path / 'plain.py')
    control = ['--expand', 'CK', 'r=0.5', 'init=paper', 'merge_at_start=True']
    cli('compare', path, '--work-dir', tmp_path, '--seeds', 0, '--corrupt', 0.5, '--split', 'test', *control)
    assert [(row['corrupt'], row['status']) for row in read(tmp_path)] == [('0.5', 'ok')] * 2
    used = Config.fromfile(next(tmp_path.glob('runs/CK*/final_merged.py')))
    assert used.train_dataloader.dataset.pipeline[2] == dict(type='CorruptLabels', share=0.5, num_classes=3)
    assert 'CorruptLabels' not in str([used.val_dataloader, used.test_dataloader])


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [(['--expand', 'type=CX'], '--expand.type'), (['--lrs', '0'], '--lrs'), (['--expand', 'CK', '4'], 'KEY=VALUE')],
)
def test_bad_arguments_stop_before_any_run(arguments, message, data, tmp_path):
    with pytest.raises(SystemExit, match=message):
        cli('compare', write(config('segmentor', data), tmp_path / 'plain.py'), '--work-dir', tmp_path, *arguments)
    assert not (tmp_path / 'runs').exists()


def test_metrics_are_known_under_any_prefix():
    keys = ['my/set/aAcc', 'other/mRecall', 'my/set/mIoU', 'my/set/mRecall', 'my/set/IoU.tv/mAP']
    assert choose_metrics(keys, None) == ['my/set/mIoU', 'my/set/mRecall']
    assert choose_metrics(keys, 'IoU.tv/mAP')[0] == keys[-1]
    scores = {'own/mAP': 0.5, 'own/AP.a/b': 0.25, 'mIoU': 0.5}
    assert list(in_points(scores).values()) == [50, 25, 0.5]
    names = ['depth/rmse', 'abs_rel', 'val_loss', 'IoU.blossom', 'coco/bbox_mAP_50', 'aAcc', 'd1', 'mine']
    assert list(map(direction, names)) == [-1, -1, -1, 1, 1, 1, 1, 0]


def test_a_lower_error_is_better_and_its_digits_show():
    rows = rows_of('plain', [0.031, 0.032], 0.1, 'rmse') + rows_of('plain', [0.05, 0.06], 0.2, 'rmse')
    text = ' '.join(summary(rows + rows_of('CK', [0.021, 0.022], 0.1, 'rmse'), ['rmse'], 'val').split())
    assert '-0.0100 [-0.0100, -0.0100] | better' in text
    assert 'best at lr 0.1' in text
    assert '--better' in summary(rows_of('plain', [1], metric='mine'), ['mine'], 'val')


def test_a_variant_with_its_own_rate_meets_the_best_plain_one_and_a_zero_score_is_called_out():
    own = [dataclasses.replace(row, own_rate=True) for row in rows_of('AdamW', [40], 0.001)]
    assert '+5.0' in summary(rows_of('plain', [30]) + rows_of('plain', [35], 0.2) + own, ['mIoU'], 'val')
    assert 'nothing was learned' in summary(rows_of('plain', [0.2, 0.1]), ['mIoU'], 'val')


def test_rates_scale_the_whole_schedule_and_leave_a_variants_own(data, tmp_path):
    cfg = config('segmentor', data, param_scheduler=[dict(type='OneCycleLR', eta_max=0.1, by_epoch=False)])
    other = config('segmentor', data, optim_wrapper__optimizer=dict(_delete_=True, type='AdamW', lr=0.001))
    found = runs_of(variants_of(cfg, [], dict(adamw=other)), [0.05, 0.5], [0], [0], tmp_path / 'runs')
    assert [run.config['optim_wrapper']['optimizer']['lr'] for run in found] == [0.05, 0.001, 0.5]
    assert [run.config['param_scheduler'][0]['eta_max'] for run in found[::2]] == [0.1, 1]


def test_a_change_to_anything_that_a_run_reads_makes_it_another_run(data, tmp_path, monkeypatch):
    own = shutil.copytree(data, tmp_path / 'data')
    (code := tmp_path / 'my_parts.py').write_text('')
    (start := tmp_path / 'start.pth').write_text('')
    monkeypatch.syspath_prepend(tmp_path)
    __import__('my_parts')
    init_cfg, imports = dict(type='Pretrained', checkpoint=str(start)), dict(imports=['my_parts'])
    cfg = config('detector', own, model__backbone__init_cfg=init_cfg, custom_imports=imports)

    def folder():
        return runs_of(variants_of(cfg, [], {}), None, [0], [0], tmp_path / 'compare/runs')[0].folder

    folders = [folder()]
    assert folder() == folders[0]
    for path in (code, start, next(own.rglob('*.xml')), next(own.rglob('test.txt'))):
        path.write_text(path.read_text() + ' ')
        folders.append(folder())
    assert len(set(folders)) == 5


def test_a_skipped_step_is_no_divergence(data, tmp_path):
    cfg = overflowing(config('segmentor', data), steps=[1])
    run = runs_of(variants_of(cfg, [], {}), None, [0], [0], tmp_path)[0]
    runs._train(run)
    assert not run.training().diverged
    assert [step for step, _ in run.training().loss] == [1, 3, 4]


def test_runs_are_spread_over_the_gpus(monkeypatch):
    seen = []

    class Process:
        def __init__(self, **_):
            self.sentinel, self.join = len(seen), list

        def start(self):
            seen.append(os.environ['CUDA_VISIBLE_DEVICES'])

    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '3,5')
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: 2)
    for method in ('spawn', 'forkserver'):
        monkeypatch.setattr(workers.multiprocessing.get_context(method), 'Process', Process)
    monkeypatch.setattr(workers, 'wait', lambda active: active[-1:])  # The first run takes longest.
    workers.run_all([runs.Run('plain', 1, 0, seed, {}, ROOT) for seed in range(4)], 'val', 2, 1, 'mmseg')
    assert seen == ['3', '5', '5', '5']


def test_workers_end_with_a_killed_parent(data, tmp_path):
    path = write(config('segmentor', data, train_cfg__max_iters=10**6), tmp_path / 'long.py')
    arguments = ['compare', path, '--plain-only', '--seeds', '0', '--work-dir', tmp_path]
    command = [sys.executable, '-m', 'expand_mm', *arguments]
    # multiprocessing's helper processes keep stderr open for as long as any worker lives.
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, start_new_session=True) as parent:
        while not list(tmp_path.glob('runs/*/iter_2.pth')) and parent.poll() is None:
            time.sleep(0.1)
        parent.kill()
        try:
            parent.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            os.killpg(parent.pid, signal.SIGKILL)
            raise
    assert parent.returncode == -signal.SIGKILL
