"""Our own layers against the stock ones."""

import copy

import pytest
import torch
from chains import pairs, seeded
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from expand_mm.nets.depthwise import DepthwiseConv2d
from expand_mm.nets.tiling import Tiling


@seeded
@given(pairs(0, 3), pairs(1, 3), pairs(1, 9), st.sampled_from([torch.contiguous_format, torch.channels_last]))
def test_the_depthwise_conv_has_torchs_gradients(padding, stride, shape, layout):
    kernel = tuple(2 * side + 1 for side in padding)
    stock = nn.Conv2d(4, 4, kernel, stride, padding, groups=4, bias=False).double()
    assert DepthwiseConv2d.can_replace(stock)
    ours = copy.deepcopy(stock)
    ours.__class__ = DepthwiseConv2d
    x = torch.randn(2, 4, *shape, dtype=torch.float64).contiguous(memory_format=layout).requires_grad_()
    assert_close(*(torch.autograd.grad(conv(x).sin().sum(), [x, conv.weight]) for conv in (ours, stock)))


@pytest.mark.parametrize('options', [dict(padding=0), dict(dilation=2), dict(bias=True), dict(groups=2)])
def test_other_convs_stay(options):
    assert not DepthwiseConv2d.can_replace(nn.Conv2d(4, 4, 3, **dict(padding=1, groups=4, bias=False) | options))


@seeded
@given(pairs(1, 12))
def test_tiles_give_the_whole_images_maps_if_the_margin_covers_what_the_network_sees(blocks):
    convs = [nn.Conv2d(3, 2, 3 * stride, stride, stride).double() for stride in (2, 4)]
    images = torch.randn(2, 3, *(4 * count for count in blocks), dtype=torch.float64)

    def network(x):
        return [[conv(x) for conv in convs], [-conv(x) for conv in convs]]

    tiling = Tiling(tile=16, margin=4)
    assert_close(tiling.run(lambda tiles: tiling.cores_of(network(tiles)), images), network(images))
