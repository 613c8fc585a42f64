"""A quick, varied dozen of the stock families."""

import pytest
from runs import cli

from expand_mm.algebra.frames import Frames
from expand_mm.sweep.family import check_family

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


@pytest.mark.parametrize('family', DOZEN)
def test_family(family):
    verdict = check_family(*family.split('/'), SETTING)
    assert verdict.status == 'passed', verdict


def test_a_wrong_chain_fails_the_sweep(monkeypatch, tmp_path):
    solve = Frames.solve
    monkeypatch.setattr(Frames, 'solve', lambda frames, weights: solve(frames, weights.flip(-1)))
    with pytest.raises(SystemExit, match='1 families failed'):
        cli('sweep', 'mmseg/unet', '--out', tmp_path / 'rows.csv')
    assert 'the chain of' in (tmp_path / 'rows.csv').read_text()
