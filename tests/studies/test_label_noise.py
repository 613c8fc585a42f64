import numpy as np
import pytest

from expand_mm import CorruptLabels, ExpandError


def test_the_share_of_boxes_is_wrong_and_the_same_ones_every_time():
    labels, corrupt = np.arange(4000) % 3, CorruptLabels(0.3, 3)
    first, second, other = (corrupt(dict(img_path=name, gt_bboxes_labels=labels))['gt_bboxes_labels'] for name in 'aab')
    assert (first != labels).mean() == pytest.approx(0.3, abs=0.03)
    assert (first == second).all()
    assert (first != other).any()
    assert set(first) == {0, 1, 2}


def test_masks_change_by_whole_regions_and_keep_their_void():
    mask = np.array([[0, 0, 1, 1, 11, 255]], dtype=np.uint8)
    changed = CorruptLabels(1, 2)(dict(img_path='a.png', gt_seg_map=mask))['gt_seg_map']
    assert changed.tolist() == [[1, 1, 0, 0, 11, 255]]
    assert changed.dtype == np.uint8


def test_it_must_follow_the_labels():
    with pytest.raises(ExpandError, match='after LoadAnnotations'):
        CorruptLabels(0.5, 3)(dict(img_path='a.png'))
