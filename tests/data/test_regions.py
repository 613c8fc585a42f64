"""An object is painted within its own patch, and gives the pixels that pycocotools gives for the whole image."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as rle

from expand_mm.data import regions

SEEDED = settings(derandomize=True, deadline=None)
coordinates = st.integers(-160, 560).map(lambda eighths: eighths / 8)


def painted(region, size):
    canvas = np.zeros(size[::-1], np.uint8)
    for patch in region(size):
        patch.paint(canvas, 1)
    return canvas


@SEEDED
@given(st.lists(st.lists(st.tuples(coordinates, coordinates), min_size=3, max_size=6), min_size=1, max_size=2))
def test_polygons(corners):
    outlines = [np.ravel(own).tolist() for own in corners]
    expected = rle.decode(rle.merge(rle.frPyObjects(outlines, 40, 50)))
    assert (painted(regions.polygons(outlines), (50, 40)) != expected).sum() <= 2  # An edge may round either way.


@SEEDED
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)), st.integers(1, 9))
def test_run_lengths(pixels, zoom):
    pixels = np.kron(pixels, np.ones((zoom, zoom), np.uint8))
    encoded = rle.encode(np.asfortranarray(pixels))
    region = regions.run_lengths({**encoded, 'counts': encoded['counts'].decode()})
    assert np.array_equal(painted(region, pixels.shape[::-1]), pixels)


def test_a_small_object_costs_no_more_in_a_huge_image():
    side = 100_000
    square = regions.polygons([[500, 700, 504, 700, 504, 704, 500, 704]])
    start = 500 * side + 700
    line = regions.run_lengths({'size': [side, side], 'counts': [start, 4, side * side - start - 4]})
    for region, area in ((square, 16), (line, 4)):
        (patch,) = region((side, side))
        assert (patch.left, patch.top, patch.pixels.sum()) == (500, 700, area)
        assert patch.pixels.size <= 25
