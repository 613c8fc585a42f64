"""The length, the device and the console of ``expand-mm train``."""

import re

import pytest
import torch
from mmengine.config import Config
from mmengine.device import get_device
from runs import CK, cli, config, write

from expand_mm.plugin.checkpoint.reading import read_checkpoint
from expand_mm.plugin.settings.length import set_epochs
from expand_mm.stock import stock_path


@pytest.mark.parametrize(('task', 'steps'), [('detector', 12), ('segmentor', 6)])
def test_epochs_and_what_the_console_shows(task, steps, data, tmp_path, capsys):
    scheduler = [dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=2)]
    cfg = config(task, data, expand=CK, train_dataloader__batch_size=4, param_scheduler=scheduler)
    cli('train', write(cfg, tmp_path / 'my.py'), '--work-dir', tmp_path, '--epochs', 3)
    assert read_checkpoint(tmp_path / 'final_merged.pth')['meta']['iter'] == steps
    assert Config.fromfile(tmp_path / 'my.py').param_scheduler[0].end == steps // 2
    printed = capsys.readouterr().out
    assert re.search(rf'Val after step {steps} of {steps}: m(AP|IoU) \d', printed)
    assert 'layers expanded' in printed
    assert 'The file to ship is' in printed
    assert f'{steps}/{steps}' in printed
    log = next(tmp_path.glob('*/*.log')).read_text()
    assert len(printed.splitlines()) < 30 < 300 < len(log.splitlines())


def test_a_stock_schedule_keeps_its_shape():
    cfg = Config.fromfile(stock_path('mmdet', 'configs/yolox/yolox_s_8xb8-300e_coco.py'))
    set_epochs(cfg, 60, ranks=1)
    assert [(each.begin, each.end) for each in cfg.param_scheduler] == [(0, 1), (1, 57), (57, 60)]
    assert (cfg.custom_hooks[0].num_last_epochs, cfg.train_cfg.val_interval) == (3, 2)
    set_epochs(cfg, 2, ranks=1)
    assert [(each.begin, each.end) for each in cfg.param_scheduler] == [(0, 1), (1, 2)]


def test_the_device_is_the_one_that_is_named_or_the_run_stops(data, tmp_path, monkeypatch):
    path = write(config('segmentor', data), tmp_path / 'my.py')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    with pytest.raises(SystemExit, match=r'--device cuda: .* no such device'):
        cli('train', path, '--device', 'cuda')
    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'cuda')  # as where MMEngine has found a GPU
    cli('train', path, '--device', 'cpu', '--work-dir', tmp_path)
    assert get_device() == 'cpu'
