"""A quick, varied dozen of the stock families."""

import pytest
import torch
from runs import cli

from expand_mm.algebra.fitted.frames import Frames
from expand_mm.algebra.paper import layer
from expand_mm.studies.sweep.family import check_family

SETTING = dict(type='CK+FC', r=4)
DOZEN = {
    'mmdet/rtmdet': 'convs shared between levels',
    'mmdet/yolox': 'depthwise',
    'mmdet/dcnv2': 'deformable convs, with offsets that start at zero',
    'mmdet/faster_rcnn': 'two stages with FC heads, and a frozen stage',
    'mmdet/detr': 'a transformer head',
    'mmdet/tood': 'weights read without a call',
    'mmdet/gn+ws': 'weight standardisation',
    'mmdet/yolo': 'MobileNetV2',
    'mmseg/unet': 'U-Net',
    'mmseg/fastscnn': 'grouped convs',
    'mmseg/nonlocal_net': 'a block that starts at zero',
    'mmseg/segformer': 'a transformer backbone',
}


@pytest.mark.parametrize('init', ['preserve', 'paper'])
@pytest.mark.parametrize('family', DOZEN)
def test_family(family, init):
    verdict = check_family(*family.split('/'), dict(SETTING, init=init))
    assert verdict.status == 'passed', verdict


@pytest.mark.parametrize(
    ('init', 'owner', 'name', 'spoil', 'message'),
    [
        ('preserve', Frames, 'product', lambda weight: weight * 0, 'a step does not move'),
        ('paper', layer, 'product', lambda weight: weight.flip(-1), 'is not the weight'),
        ('paper', layer, 'start', lambda factors: [torch.rand_like(each) for each in factors], 'the start of'),
    ],
)
def test_a_wrong_chain_fails_the_sweep(init, owner, name, spoil, message, monkeypatch, tmp_path):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: spoil(sound(*args)))
    with pytest.raises(SystemExit, match='1 families failed'):
        cli('sweep', 'mmdet/faster_rcnn', '--init', init, '--out', tmp_path / 'rows.csv')
    assert message in (tmp_path / 'rows.csv').read_text()
