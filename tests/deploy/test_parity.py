"""The check of an exported model tells a close call from a fault."""

import numpy as np

from expand_mm.deploy.export.parity import agrees_within, same_boxes
from expand_mm.deploy.predictors.predictor import Detections


def tied(lefts):
    boxes = np.float32([[left, 0, left + 5, 5] for left in lefts])
    return Detections(boxes, np.full(len(boxes), 0.5), np.zeros(len(boxes), int))


def test_a_tied_box_may_give_way_only_to_another_of_the_models_own():
    def agreement(lefts):
        return same_boxes(tied(range(0, 1000, 10)), tied(lefts), lambda: tied(range(0, 2000, 10)), 100)

    assert agreement(range(990, 1990, 10)) == (100, 100)
    assert agreement([0, *range(13, 1000, 10)]) == (1, 100)
    assert agreement([0]) == (1, 100)


def test_a_masks_edge_may_move_by_the_radius_and_no_further():
    expected = np.zeros((8, 20), int)
    expected[:, 10:] = 1
    assert [int((~agrees_within(expected, expected[:, [0] * n + [*range(20 - n)]], 2)).sum()) for n in (2, 3)] == [0, 8]
