"""``channels_last`` changes no result."""

import copy

import pytest
import torch
from mmcv import ops
from runs import config, runner
from torch.testing import assert_close

ROIS, TURNED = torch.tensor([[0, 1.0, 1, 6, 6]]), torch.tensor([[0, 4.0, 4, 4, 4, 0.3]])
OPS = dict(
    roi_align=(lambda: ops.RoIAlign(2), ROIS),
    rotated=(lambda: ops.RoIAlignRotated(2, 1.0), TURNED),
    deformable=(lambda: ops.DeformConv2dPack(4, 4, 3, padding=1),),
    modulated=(lambda: ops.ModulatedDeformConv2dPack(4, 4, 3, padding=1),),
    psa_mask=(lambda: ops.PSAMask('collect', (2, 2)),),
)


@pytest.mark.parametrize('name', OPS)
def test_compiled_ops_give_the_same_outputs_and_gradients(name, data, tmp_path):
    runner(config('detector', data, channels_last=True), tmp_path)
    make, *arguments = OPS[name]
    op, x, results = make(), torch.randn(2, 4, 8, 8), []
    for layout in (torch.contiguous_format, torch.channels_last):
        each, features = copy.deepcopy(op).to(memory_format=layout), x.clone(memory_format=layout).requires_grad_()
        output = each(features, *arguments)
        upstream = output.detach().sin().contiguous(memory_format=layout)
        results.append([output, *torch.autograd.grad(output, [features, *each.parameters()], upstream)])
    assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize('groups', [1, 4])
def test_on_a_cpu_a_model_with_grouped_convs_keeps_the_stock_layout(groups, data, tmp_path):
    neck = dict(type='ConvModule', in_channels=4, out_channels=4, kernel_size=3, groups=groups)
    weight = runner(config('detector', data, model__neck=neck), tmp_path).model.backbone.conv1.weight
    assert weight.is_contiguous() == (groups > 1 and weight.is_cpu)
