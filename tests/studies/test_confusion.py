import json

import pytest
from runs import CK, config, train
from torch.testing import assert_close

from expand_mm import ExpandError, GradientConfusionHook


def logged(folder):
    lines = map(json.loads, next(folder.glob('*/vis_data/scalars.json')).read_text().splitlines())
    return [line for line in lines if 'grad_cosine/min' in line]


@pytest.mark.parametrize(
    ('task', 'overrides', 'steps'),
    [('detector', dict(train_cfg__max_epochs=3), [2]), ('segmentor', dict(train_cfg__max_iters=5), [2, 4])],
)
def test_it_logs_as_the_loop_counts_and_leaves_training_untouched(task, overrides, steps, data, tmp_path):
    overrides = dict(overrides, expand=CK, optim_wrapper__accumulative_counts=3)
    alone = train(config(task, data, **overrides), tmp_path / 'alone')
    hook = dict(type='GradientConfusionHook', pairs=3, interval=2)
    watched = train(config(task, data, custom_hooks=[hook], **overrides), tmp_path / 'watched')
    assert_close(watched.model.state_dict(), alone.model.state_dict(), rtol=0, atol=0)
    lines = logged(tmp_path / 'watched')
    assert [line['step'] for line in lines] == steps
    assert all(-1 <= line['grad_cosine/min'] < line['grad_cosine/mean'] < 1 for line in lines)
    assert len(json.loads((tmp_path / 'watched/grad_cosine.json').read_text())['2']) == 3
    assert (tmp_path / 'watched/grad_cosine.png').read_bytes().startswith(b'\x89PNG')


def test_batches_that_hold_the_whole_data_set_agree(data, tmp_path):
    hook = dict(type='GradientConfusionHook', pairs=2, interval=4)
    train(config('segmentor', data, custom_hooks=[hook], train_dataloader__batch_size=8), tmp_path)
    assert logged(tmp_path)[0]['grad_cosine/min'] == pytest.approx(1, abs=1e-3)


def test_bad_arguments():
    with pytest.raises(ExpandError, match='pairs'):
        GradientConfusionHook(pairs=0)
