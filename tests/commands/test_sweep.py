"""A quick, varied dozen of the stock families."""

import pytest
from runs import cli

from expand_mm.algebra import layer, model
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


def test_a_wrong_merge_fails_the_sweep(monkeypatch, tmp_path):
    monkeypatch.setattr(model, 'merge_layer', lambda each: layer._uninstall(each, each.weight.detach().flip(-1)))
    with pytest.raises(SystemExit, match='1 families failed'):
        cli('sweep', 'mmseg/unet', '--out', tmp_path / 'rows.csv')
    assert 'after the merge is off' in (tmp_path / 'rows.csv').read_text()
