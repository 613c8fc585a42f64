"""A run does what its config says, or stops; and the merged config says the same."""

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.runner import FlexibleRunner, Runner
from runs import CK, ROOT, cli, config, python, train, weights

from expand_mm import ExpandError
from expand_mm.plugin.settings.text import config_text
from expand_mm.plugin.settings.typos import refuse_typos
from expand_mm.plugin.settings.values import as_dict, encode


@pytest.mark.parametrize(
    'keys',
    [
        dict(expands=dict(type='CK')),
        dict(Expand=dict(type='ck', r=4)),
        dict(expand_cfg=dict(r=4)),
        dict(widen=dict(type='cl + fc')),
        dict(expnad='CK'),
        dict(expand=CK, expadn=dict(r=8)),
        dict(expand=None, expansion=CK),
        dict(model=dict(backbone=dict(exapnd=CK))),
        dict(channel_last=True),
        dict(cache_image=True),
    ],
    ids=str,
)
def test_near_misses_are_refused(keys):
    with pytest.raises(ExpandError, match='Did you mean'):
        refuse_typos({'model': {}, **keys})


def test_variables_and_other_arguments_pass(data, tmp_path):
    refuse_typos(dict(expand_cfg=CK, common=dict(type='CL'), expand=CK, expand_ratio=4, model=dict(expansion=4)))
    refuse_typos(dict(expands=CK, model=dict(neck=dict(expand=CK, expand_ratio=0.5)), pipeline=[dict(type='Expand')]))
    refuse_typos(dict(expand_r=4, expanded=True, expands=[1, 2], expand_f=dict(ratio=2)))
    refuse_typos(dict(expand_r=2, expand=dict(r=2), channels_list=[8, 16], max_cached_images=20))
    with pytest.raises(ExpandError, match="'expands'"):
        train(config('segmentor', data, expands=CK), tmp_path)


class OwnBuild(Runner):
    def build_model(self, model):
        from mmengine.registry import MODELS

        return MODELS.build(model)


@pytest.mark.parametrize('kind', [FlexibleRunner, OwnBuild])
def test_a_runner_that_would_train_plain_is_refused(kind, data, tmp_path):
    with pytest.raises(ExpandError, match=f'{kind.__name__} would ignore expand'):
        kind.from_cfg(config('segmentor', data, expand=CK, work_dir=str(tmp_path)))


def test_a_child_with_imports_of_its_own_and_its_saved_config_keep_the_plugin(data, tmp_path):
    child = tmp_path / 'child.py'
    child.write_text(f"_base_ = '{ROOT}/configs/camvid/unet_short_ck.py'\ncustom_imports = dict(imports=['json'])")
    code = 'import sys, mmengine; mmengine.Config.fromfile(sys.argv[1]); print("expand_mm" in sys.modules)'
    assert python('-c', code, child).stdout == 'True\n'
    done = train(config('segmentor', data, expand=CK, custom_imports=dict(imports='json')), tmp_path / 'w')
    assert Config.fromfile(tmp_path / f'w/{done.timestamp}.py').custom_imports.imports == ['json', 'expand_mm']


def round_trip(cfg, folder):
    torch.save(encode(as_dict(cfg)), folder / 'config.pth')
    (folder / 'written.py').write_text(config_text(torch.load(folder / 'config.pth', weights_only=True)))
    return Config.fromfile(folder / 'written.py').to_dict()


def test_values_that_have_no_literal_keep_their_meaning(tmp_path):
    values = dict(
        containers=[{1, 2}, frozenset('a'), set(), slice(1, None), range(2, 9, 3), b'\x00a', 1j, {(1, 2): 3}],
        names=[torch.nn.ReLU, torch.float16, torch.sigmoid, np.float32, len],
    )
    found = round_trip(Config(dict(model=dict(values, array=np.eye(2, dtype='uint8'), type=torch.nn.ReLU))), tmp_path)
    array = found['model'].pop('array')
    assert (array.dtype, array.tolist()) == (np.uint8, [[1, 0], [0, 1]])
    assert found['model'] == dict(values, type='torch.nn.modules.activation.ReLU')


def test_a_pure_python_config_keeps_its_objects(tmp_path):
    text = 'import torch\nfrom torch.nn import ReLU\nmodel = dict(type=ReLU, parts=[dict(act=ReLU)], dtype=torch.half)'
    (tmp_path / 'lazy.py').write_text(text)
    model = round_trip(Config.fromfile(tmp_path / 'lazy.py'), tmp_path)['model']
    assert (model['parts'], model['dtype']) == ([dict(act=torch.nn.ReLU)], torch.float16)


def test_a_value_that_cannot_be_written_costs_the_config_and_not_the_model(tmp_path, capsys):
    record = dict(format=2, plain_config=encode(dict(model=dict(act=lambda x: x))))
    torch.save(dict(state_dict=dict(weight=torch.ones(1)), meta=dict(expand_mm=record)), tmp_path / 'in.pth')
    cli('merge', tmp_path / 'in.pth', tmp_path / 'out.pth')
    assert 'cannot be written into a file' in capsys.readouterr().out
    assert list(weights(tmp_path / 'out.pth')) == ['weight']
    assert not (tmp_path / 'out.py').exists()
