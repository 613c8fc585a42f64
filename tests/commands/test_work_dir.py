"""A model is never lost: to a second run, a kill, or a machine's limits."""

import errno
import os
import resource
import signal
import subprocess
import sys

import pytest
import torch
from mmengine.fileio.backends import LocalBackend
from mmengine.hooks import Hook
from runs import CK, EMA, cli, config, python, runner, scores_in, train, weights, write
from torch.testing import assert_close

from expand_mm import ExpandError
from expand_mm.plugin.checkpoint.reading import read_checkpoint
from expand_mm.plugin.engine.work_dir import latest_checkpoint
from expand_mm.support.files import PARTIAL, atomic

EXACT = dict(rtol=0, atol=0)


@pytest.mark.parametrize('setting', [CK, None])
def test_a_second_run_keeps_the_first_model_and_leaves_no_stale_one(setting, data, tmp_path):
    train(config('segmentor', data, expand=CK), tmp_path)
    first = weights(tmp_path / 'final_merged.pth')
    train(config('segmentor', data, expand=setting, load_from=str(tmp_path / 'final_merged.pth')), tmp_path)
    (kept,) = tmp_path.glob('earlier/*/final_merged.pth')
    assert_close(weights(kept), first, **EXACT)
    assert kept.with_suffix('.py').exists()
    assert_close(weights(tmp_path / 'final_merged.pth'), weights(tmp_path / 'iter_4.pth'), **EXACT)


def test_a_plain_run_of_our_command_ships_a_file_and_keeps_stock_checkpoints(data, tmp_path):
    cfg = config('segmentor', data, custom_hooks=EMA, default_hooks__checkpoint__save_best='mIoU')
    cli('train', write(cfg, tmp_path / 'c.py'), '--work-dir', tmp_path)
    assert_close(weights(tmp_path / 'final_merged.pth'), weights(tmp_path / 'iter_4.pth'), **EXACT)
    assert 'expand_mm' not in read_checkpoint(tmp_path / 'iter_4.pth')['meta']
    assert f'The file to ship is {tmp_path}/best_mIoU' in next(tmp_path.glob('*/*.log')).read_text()


def test_resume_never_takes_an_earlier_runs_checkpoint(data, tmp_path):
    class Dies(Hook):
        def after_train_iter(self, runner, **_):
            if runner.iter == last:
                raise KeyboardInterrupt

    train(config('segmentor', data, expand=CK), tmp_path)
    for last in (0, 2):
        built = runner(config('segmentor', data, expand=CK, randomness__seed=2), tmp_path)
        built.register_hook(Dies())
        with pytest.raises(KeyboardInterrupt):
            built.train()
        if not last:
            with pytest.raises(ExpandError, match=r'iter_4\.pth is from an earlier one'):
                latest_checkpoint(str(tmp_path))
    assert latest_checkpoint(str(tmp_path)) == str(tmp_path / 'iter_2.pth')


def test_a_second_live_run_is_refused_until_the_first_is_killed(data, tmp_path):
    path = write(config('segmentor', data), tmp_path / 'plain.py')
    code = f'import filelock; lock = filelock.FileLock({str(tmp_path / ".lock")!r}); lock.acquire(); print(); input()'
    with subprocess.Popen([sys.executable, '-uc', code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(SystemExit, match='another run is at work'):
            cli('train', path, '--work-dir', tmp_path)
        with pytest.raises(ExpandError, match='another run is at work'):
            train(config('segmentor', data), tmp_path)
        other.kill()
    assert train(config('segmentor', data), tmp_path).iter == 4


@pytest.mark.parametrize(('metrics', 'name'), [('mIoU', 'merged_best'), (['mIoU', 'aAcc'], 'merged_best_mIoU')])
def test_the_best_checkpoint_is_merged_and_named(metrics, name, data, tmp_path):
    spoil = [dict(type='MultiStepLR', milestones=[2], gamma=300, by_epoch=False)]
    settings = dict(default_hooks__checkpoint__save_best=metrics, train_cfg__val_interval=2, param_scheduler=spoil)
    train(config('segmentor', data, expand=CK, custom_hooks=EMA, **settings), tmp_path)
    assert_close(weights(tmp_path / f'{name}.pth'), weights(next(tmp_path.glob('best_mIoU*'))), **EXACT)
    assert f'The file to ship is {tmp_path / name}.pth' in next(tmp_path.glob('*/*.log')).read_text()


def test_a_save_that_stops_halfway_leaves_the_only_checkpoint(data, tmp_path, monkeypatch):
    path = write(config('segmentor', data, expand=CK, default_hooks__checkpoint__max_keep_ckpts=1), tmp_path / 'c.py')
    cli('train', path, '--work-dir', tmp_path / 'unbroken')
    put = LocalBackend.put

    def fill_the_disk(backend, content, target):
        full = (tmp_path / 'w/iter_2.pth').exists()
        put(backend, content[:100] if full else content, target)
        if full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r'iter_4\.pth: No space left on device$'):
        patch.setattr(LocalBackend, 'put', fill_the_disk)
        cli('train', path, '--work-dir', tmp_path / 'w')
    assert [each.name for each in tmp_path.glob('w/*.pth')] == ['iter_2.pth']
    (tmp_path / 'w/last_checkpoint').write_text('')  # as a kill can leave it
    (tmp_path / f'w/.left{PARTIAL}').touch()
    cli('train', path, '--work-dir', tmp_path / 'w', '--resume')
    assert_close(*(weights(tmp_path / name / 'final_merged.pth') for name in ('w', 'unbroken')), **EXACT)
    assert sorted(each.name for each in tmp_path.glob('w/*.pth')) == ['final_merged.pth', 'iter_4.pth']
    assert not list(tmp_path.glob(f'w/*{PARTIAL}'))


def test_the_best_checkpoint_outlives_the_save_of_a_better_one_and_a_resume_elsewhere(data, tmp_path):
    class Improve(Hook):
        def after_val_epoch(self, runner, metrics):
            metrics['mIoU'] = runner.iter

        def before_save_checkpoint(self, runner, checkpoint):
            seen.append((runner.iter, len(list(tmp_path.glob('a/best_*')))))

    seen, settings = [], dict(default_hooks__checkpoint__save_best='mIoU', train_cfg__val_interval=2)
    resume = dict(resume=True, load_from=str(tmp_path / 'a/iter_4.pth'), train_cfg__max_iters=6)
    for name, more in (('a', {}), ('b', resume)):
        built = runner(config('segmentor', data, **settings, **more), tmp_path / name)
        built.register_hook(Improve())
        built.train()
    assert all(count == 1 for step, count in seen if step > 2 and step != 4)
    assert (4, 0) not in seen
    assert sorted(path.name for path in tmp_path.glob('*/best_*')) == ['best_mIoU_iter_4.pth', 'best_mIoU_iter_6.pth']


def test_resume_with_no_checkpoint_keeps_load_from(data, tmp_path):
    train(config('segmentor', data), tmp_path / 'start')
    path = write(config('segmentor', data, expand=CK, load_from=str(tmp_path / 'start/iter_4.pth')), tmp_path / 'c.py')
    cli('train', path, '--work-dir', tmp_path / 'a')
    cli('train', path, '--work-dir', tmp_path / 'b', '--resume')
    assert_close(*(weights(tmp_path / name / 'final_merged.pth') for name in 'ab'), **EXACT)


def test_the_next_write_removes_what_a_killed_one_left(tmp_path):
    killed = atomic(tmp_path / 'model.pth')
    killed.__enter__().write_text('half')
    with atomic(tmp_path / 'model.pth') as partial:
        partial.write_text('whole')
    assert [path.read_text() for path in tmp_path.iterdir()] == ['whole']


def test_a_file_size_limit_and_a_lack_of_memory_give_their_own_cause(tmp_path, monkeypatch):
    torch.save(torch.nn.Conv2d(32, 32, 3).state_dict(), tmp_path / 'in.pth')
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(SystemExit, match=r'out\.pth: File too large$'):
            cli('merge', tmp_path / 'in.pth', tmp_path / 'out.pth')
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    monkeypatch.setattr(torch, 'load', lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(SystemExit, match=r'^error: out of memory: .*in\.pth'):
        cli('merge', tmp_path / 'in.pth', tmp_path / 'out.pth')
    assert [path.name for path in tmp_path.iterdir()] == ['in.pth']


@pytest.mark.parametrize('command', ['train', 'compare'])
def test_a_folder_that_cannot_be_made_gives_one_line(command, data, tmp_path):
    path = write(config('segmentor', data), tmp_path / 'c.py')
    with pytest.raises(SystemExit, match=r'c\.py/w: Not a directory$'):
        cli(command, path, '--work-dir', path / 'w')


@pytest.mark.parametrize(
    ('trained', 'tested', 'message'),
    [
        ({}, dict(model__backbone__stem_channels=8), 'size mismatch for backbone.conv1.weight'),
        ({}, dict(model__backbone__depth=34), 'it has no backbone.layer1.2'),
        (dict(model__backbone__depth=34), {}, 'the model has no backbone.layer1.2'),
    ],
)
def test_test_refuses_a_checkpoint_that_does_not_fit(trained, tested, message, data, tmp_path):
    torch.save(runner(config('detector', data, **trained), tmp_path).model.state_dict(), tmp_path / 'model.pth')
    path = write(config('detector', data, **tested), tmp_path / 'c.py')
    with pytest.raises(SystemExit, match=f'model.pth does not fit .*{message}'):
        cli('test', path, tmp_path / 'model.pth', '--work-dir', tmp_path)


def test_test_takes_a_checkpoint_with_an_auxiliary_head(data, tmp_path):
    head = dict(type='FCNHead', in_channels=8, channels=8, num_classes=19)
    score = train(config('segmentor', data, model__auxiliary_head=head), tmp_path).message_hub.get_scalar('val/mIoU')
    path = write(config('segmentor', data), tmp_path / 'c.py')
    python('tools/test.py', path, tmp_path / 'iter_4.pth', '--work-dir', tmp_path / 'test')
    assert scores_in(tmp_path / 'test')['mIoU'] == score.current()
