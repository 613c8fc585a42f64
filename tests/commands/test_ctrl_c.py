"""Ctrl-C saves the run, and the command that it prints ends where an unbroken run does."""

import shlex
import signal

import pytest
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from runs import CK, cli, config, weights, write
from torch.testing import assert_close


@HOOKS.register_module()
class PressCtrlC(Hook):
    times = 0

    def after_train_iter(self, runner, *args, **kwargs):
        while runner.iter == 2 and PressCtrlC.times:
            PressCtrlC.times -= 1
            signal.raise_signal(signal.SIGINT)


def config_file(task, data, folder, accumulated=1):
    scheduler = [dict(type='PolyLR', by_epoch=False, end=8)]
    cfg = config(task, data, expand=CK, param_scheduler=scheduler, custom_hooks=[dict(type='PressCtrlC')])
    cfg.train_cfg.update(dict(max_epochs=2) if task == 'detector' else dict(max_iters=8))
    cfg.optim_wrapper.accumulative_counts = accumulated
    cfg.train_dataloader.batch_size = 3
    steps = cfg.train_dataloader.dataset.pipeline  # A checkpoint does not hold the state of the random numbers.
    cfg.train_dataloader.dataset.pipeline = [step for step in steps if not step['type'].startswith('Random')]
    return write(cfg, folder / 'my.py')


@pytest.mark.parametrize(('task', 'accumulated'), [('detector', 1), ('detector', 2), ('segmentor', 1)])
def test_the_printed_command_goes_on(task, accumulated, data, tmp_path, capsys):
    path = config_file(task, data, tmp_path, accumulated)
    cli('train', path, '--work-dir', tmp_path / 'unbroken')
    PressCtrlC.times = 1
    with pytest.raises(SystemExit, match='130'):
        cli('train', path, '--work-dir', tmp_path / 'my run')
    assert not (tmp_path / 'my run/final_merged.pth').exists()
    cli(*shlex.split(capsys.readouterr().err.partition('To go on: expand-mm ')[2]))
    assert_close(*(weights(tmp_path / name / 'final_merged.pth') for name in ('my run', 'unbroken')), rtol=0, atol=0)


def test_a_second_press_stops_at_once(data, tmp_path):
    PressCtrlC.times = 2
    with pytest.raises(SystemExit, match='130'):
        cli('train', config_file('segmentor', data, tmp_path), '--work-dir', tmp_path)
    assert not (tmp_path / 'interrupted.pth').exists()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
