"""A run that diverges stops at once, with one line."""

import pytest
from runs import CK, cli, config, write


@pytest.mark.parametrize('task', ['detector', 'segmentor'])
@pytest.mark.parametrize('expand', [CK, dict(type='CL', init='paper'), None])
def test_a_diverged_run_names_the_cause_and_the_remedy_and_saves_nothing(expand, task, data, tmp_path):
    length = dict(train_cfg__max_epochs=50) if task == 'detector' else dict(train_cfg__max_iters=200)
    optimizer = dict(_delete_=True, optimizer=dict(type='SGD', lr=1e30, momentum=0.9))
    cfg = config(task, data, expand=expand, optim_wrapper=optimizer, default_hooks__checkpoint__interval=20, **length)
    with pytest.raises(
        SystemExit, match=r'^error: the training diverged at step \d\d?, .* finite\. Lower optim_wrapper.*$'
    ):
        cli('train', write(cfg, tmp_path / 'my.py'), '--work-dir', tmp_path / 'run')
    assert not list(tmp_path.glob('run/*.pth'))
