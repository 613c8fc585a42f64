"""The statistics of norm layers: live from scratch, finite after an overflow, and frozen where they were."""

import pytest
import torch
from mmengine.config import Config
from overflows import overflowing
from runs import CK, EMA, ROOT, cli, config, train, weights
from torch.testing import assert_close

from expand_mm import ExpandError


def statistics(path):
    return {key: value for key, value in weights(path).items() if 'running' in key}


@pytest.mark.parametrize('factor', [float('inf'), 1e30], ids=['in the loss too', 'in the variance alone'])
@pytest.mark.parametrize('expand', [CK, None])
def test_an_overflow_leaves_no_trace_in_the_statistics_or_their_average(expand, factor, data, tmp_path):
    cfg = config('segmentor', data, expand=expand, custom_hooks=EMA, default_hooks__checkpoint__interval=1)
    train(overflowing(cfg, [1], factor), tmp_path)
    before, after = (torch.load(tmp_path / f'iter_{n}.pth', weights_only=False)['ema_state_dict'] for n in (1, 2))
    keys = [key for key in before if 'running' in key]
    assert_close([after[key] for key in keys], [before[key] for key in keys], rtol=0, atol=0)
    assert all(value.isfinite().all() for value in weights(tmp_path / 'final_merged.pth').values())
    assert 'Step 2 overflowed' in next(tmp_path.glob('*/*.log')).read_text()


def test_a_run_whose_statistics_always_overflow_stops(data, tmp_path):
    cfg = config('segmentor', data, expand=CK, train_cfg__max_iters=9, default_hooks__checkpoint__interval=99)
    with pytest.raises(ExpandError, match=r'diverged at step 5,.*statistics'):
        train(overflowing(cfg, range(9), 1e30), tmp_path)


def test_a_file_with_spoilt_statistics_is_not_merged_and_training_mends_it(data, tmp_path):
    train(config('segmentor', data, expand=CK), tmp_path)
    spoilt = torch.load(tmp_path / 'iter_2.pth')
    spoilt['state_dict']['backbone.encoder.0.0.convs.0.bn.running_var'][0] = torch.nan
    torch.save(spoilt, path := tmp_path / 'spoilt.pth')
    with pytest.raises(SystemExit, match=r"convs\.0\.bn' has non-finite values"):
        cli('merge', path, tmp_path / 'merged.pth')
    train(config('segmentor', data, expand=CK, load_from=str(path), resume=True), tmp_path / 'on')
    assert all(value.isfinite().all() for value in statistics(tmp_path / 'on/final_merged.pth').values())


def test_only_pretrained_backbones_have_frozen_norms():
    for path in (ROOT / 'configs').glob('[!_]*/*.py'):
        backbone = Config.fromfile(path).model.backbone
        if backbone.type == 'ResNet':
            assert backbone.get('norm_eval', True) == ('init_cfg' in backbone), path


@pytest.mark.parametrize('was_frozen', [True, False])
def test_a_resumed_run_keeps_its_norms_as_they_were(was_frozen, data, tmp_path):
    common = dict(expand=CK, train_cfg__max_epochs=2, train_dataloader__dataset__pipeline__4__prob=0.0)
    train(config('detector', data, model__backbone__norm_eval=was_frozen, **common), tmp_path / 'whole')
    start = str(tmp_path / 'whole/epoch_1.pth')
    train(config('detector', data, load_from=start, resume=True, **common), tmp_path / 'resumed')
    resumed = weights(tmp_path / 'resumed/final_merged.pth')
    assert_close(resumed, weights(tmp_path / 'whole/final_merged.pth'), rtol=0, atol=0)
    assert bool((resumed['backbone.bn1.running_var'] == 1).all()) == was_frozen
