"""The parts of a graph against the stock code that they stand for."""

import types

import mmcv
import numpy as np
import pytest
import torch
from chains import pairs, seeded
from hypothesis import given
from hypothesis import strategies as st
from mmcv.transforms import Resize
from mmdet.datasets.transforms import FixShapeResize
from mmengine.config import ConfigDict
from mmseg.models import EncoderDecoder

from expand_mm.deploy.export import graph, resizing, sliding
from expand_mm.deploy.predictors.onnx_predictor import open_session
from expand_mm.images.scaling import Scaling
from expand_mm.images.tiles import sliding_starts


def assert_resizes_as_opencv(own, size, interpolation):
    image = torch.randint(256, (*own, 3), dtype=torch.uint8)
    scaling = Scaling(size[::-1], 'stretch', interpolation)
    ours = resizing.resize(image.float(), torch.tensor(own), torch.tensor(size), scaling)
    expected = torch.from_numpy(mmcv.imresize(image.numpy(), size[::-1], interpolation=interpolation))
    assert (ours - expected).abs().max() <= 1, own


@pytest.mark.parametrize('interpolation', ['area', 'bilinear'])
@pytest.mark.parametrize('own', [(24, 32), (48, 64), (96, 128), (108, 200), (61, 47), (13, 90), (9, 11)])
def test_resizing_is_opencvs_to_one_grey_level(own, interpolation):
    assert_resizes_as_opencv(own, (24, 32), interpolation)


def test_onnxruntime_rounds_the_halves_of_a_usual_ratio_as_torch_does():
    class Resizing(torch.nn.Module):
        def forward(self, image):
            return resizing.resize(
                image, torch.tensor([480, 640]), torch.tensor([144, 192]), Scaling((192, 144), 'fit')
            )

    image = torch.randint(256, (480, 640, 3)).float()
    session = open_session(graph._trace(Resizing(), image, ['resized'], None).SerializeToString())
    assert (session.run(None, dict(image=image.numpy()))[0] != Resizing()(image).numpy()).mean() < 1e-3


def test_enlarging_by_area_takes_opencvs_pixel_on_every_boundary():
    for width in range(20, 400, 3):
        assert_resizes_as_opencv((2, width), (2, width + 32), 'area')


@seeded
@given(pairs(40, 300), pairs(32, 128))
def test_scaled_sizes_and_factors_are_those_of_the_stock_transforms(own, size):
    stock = {'fit': FixShapeResize(*size, keep_ratio=True), 'fit_turned': Resize(size, keep_ratio=True)}
    for mode, transform in stock.items():
        result = transform(dict(img=np.ones((*own[::-1], 3), np.uint8)))
        shown = result['img'][:, :, 0].nonzero()
        scaling = Scaling(size, mode)
        assert scaling.of(own) == (shown[1].max() + 1, shown[0].max() + 1)
        assert scaling.factors(own) == pytest.approx(result['scale_factor'])
        assert resizing.scaled_size(scaling, torch.tensor(own[::-1])).tolist() == list(scaling.of(own)[::-1])
        in_graph = resizing.box_factors(scaling, torch.tensor(own[::-1]), torch.tensor(scaling.of(own)[::-1]))
        assert in_graph.expand(4).tolist() == pytest.approx(scaling.factors(own) * 2)


@seeded
@given(st.integers(1, 99), st.integers(6, 30), st.integers(1, 6))
def test_the_graph_cuts_the_tiles_that_python_does(length, tile, stride):
    axis = sliding.Axis(torch.tensor(length), tile, stride)
    assert axis.start_of(torch.arange(axis.count)).tolist() == sliding_starts(length, tile, stride)


@seeded
@given(pairs(1, 30), pairs(6, 12), st.integers(1, 6))
def test_the_sliding_window_is_mmsegs(shape, window, stride):
    def network(tiles, *_):
        return tiles[:, :2] * tiles.sum((1, 2, 3), keepdim=True)  # Each window gives other values.

    settings = ConfigDict(crop_size=window, stride=(stride, 6))
    stock = types.SimpleNamespace(test_cfg=settings, out_channels=2, encode_decode=network)
    x = torch.rand(1, 3, *shape)
    expected = EncoderDecoder.slide_inference(stock, x, [{}])
    torch.testing.assert_close(sliding.slide(network, x, window, (stride, 6)), expected)
