import csv

import pytest
from mmengine.config import Config
from runs import cli, config, write

from expand_mm.comparison.report import Row, paired_interval, summary, write_rows


def rows_of(variant, scores, lr=0.1):
    return [
        Row(variant, lr, 0, seed, 'ok', 1.0, dict(mIoU=score))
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
        ([33, None, 51], 'within the noise, on 2 of 3 pairs'),
        ([33, None, None], 'one pair: noise unknown'),
        ([None, None, None], '0, 3 diverged'),
    ],
)
def test_differences_are_paired_by_seed(scores, expected):
    text = summary(rows_of('plain', [30, 40, 50]) + rows_of('CK', scores), ['mIoU'], 'val')
    assert expected in ' '.join(text.split())


def test_best_rate_at_the_edge_is_called_out():
    rows = rows_of('plain', [30], 0.1) + rows_of('plain', [35], 0.2)
    assert 'best at lr 0.2. That is at the edge' in summary(rows, ['mIoU'], 'val')
    assert summary(rows + rows_of('plain', [None], 0.4), ['mIoU'], 'val').endswith('best at lr 0.2.')


def test_names_stay_text(tmp_path):
    rows = rows_of('plain', [30]) + rows_of('=a|b', [31])
    assert r'=a\|b' in summary(rows, ['mIoU'], 'val')
    write_rows(rows, ['mIoU'], 'val', tmp_path / 'rows.csv')
    assert "'=a|b" in (tmp_path / 'rows.csv').read_text()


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
    assert '1 diverged' in (tmp_path / 'table.md').read_text()
    assert (tmp_path / 'curves.png').read_bytes().startswith(b'\x89PNG')

    trained = {path: path.stat().st_mtime_ns for path in tmp_path.glob('runs/*/train.json')}
    next(tmp_path.glob('runs/plain_lr0.05*/val.json')).unlink()  # as if interrupted while scoring
    capsys.readouterr()
    cli(*common, *variants)
    assert '3 runs, 2 of them already finished' in capsys.readouterr().out
    assert {path: path.stat().st_mtime_ns for path in trained} == trained
    assert read(tmp_path) == rows[:3]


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
