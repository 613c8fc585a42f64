"""Masks, class names and heads mean the same to every part that reads them."""

import numpy as np
import pytest
from PIL import Image

from expand_mm import ExpandError, MaskValues
from expand_mm.data.ceiling import HeadLimits
from expand_mm.data.class_names import describe_difference, has_moved_class, require_same_classes
from expand_mm.data.findings import Findings
from expand_mm.data.mask_facts import inspect_masks
from expand_mm.data.record import Sample
from expand_mm.starter.folders.mask_classes import MaskMeaning
from expand_mm.starter.starters import STARTERS, nearest_starter

LABELS = np.arange(24).reshape(4, 6) % 5 == 0
WHITE = np.uint8(255 * LABELS)
NONE = 0 * WHITE


@pytest.mark.parametrize(
    ('pixels', 'value'),
    [
        (np.dstack([NONE, NONE, NONE, WHITE]), 255),
        (np.dstack([NONE + 255, NONE, NONE, WHITE]), (255, 0, 0)),
        (np.dstack([WHITE, NONE + 255]), 255),
        (np.dstack([WHITE] * 3), 255),
        (np.uint16(LABELS * 300), 300),
        (np.float32(LABELS), 1),
    ],
    ids=['black on clear', 'red under clear', 'grey with alpha', 'grey as colour', '16 bits', 'floats'],
)
def test_check_training_and_init_read_a_mask_alike(pixels, value, tmp_path):
    Image.fromarray(pixels).save(path := tmp_path / 'mask.tif')
    assert inspect_masks([path], Findings())[path].usage[value].pixels == LABELS.sum()
    assert np.array_equal(MaskValues([0, value])(dict(gt_seg_map=None, seg_map_path=path))['gt_seg_map'], LABELS)
    meaning = MaskMeaning(['a', 'b'], {0: 0, value: 1}, by_colour=False)
    assert np.array_equal(meaning.labels(Sample(path, path, (6, 4)), Findings()), LABELS)


def test_letter_case_counts_only_where_it_tells_classes_apart():
    assert not describe_difference(['Cat', 'dog'], ['cat', 'dog '])
    require_same_classes(['Cat', 'dog'], ['cat', 'dog '])
    assert has_moved_class(['K', 'k'], ['k', 'K'])
    for of_data in (['k', 'K'], ['K']):
        with pytest.raises(ExpandError, match='are not the config'):
            require_same_classes(['K', 'k'], of_data)


@pytest.mark.parametrize('starter', STARTERS.values(), ids=STARTERS)
def test_a_starters_model_is_known_again(starter):
    model = starter.settings()['model']
    assert nearest_starter(model, starter.task).name == starter.name.removesuffix('_narrow')
    assert HeadLimits.of(model).least_side == (8 if starter.name in ('mobilenet', 'yolox_nano') else 4)
