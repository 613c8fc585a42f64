"""A report's counts, and its page."""

import html.parser

import numpy as np
import pytest
from chains import seeded
from folders import photo
from hypothesis import given, settings
from hypothesis import strategies as st

from expand_mm.deploy.predictors.predictor import Detections, ModelFacts, Predictor
from expand_mm.deploy.scoring.boxes import BoxScores
from expand_mm.deploy.scoring.labelled import Labelled, TrueBoxes
from expand_mm.review import content, page

A, B, C, D = ([left, 0, left + 10, 10] for left in (0, 15, 30, 45))
TRUTH = TrueBoxes(np.float32([A, B, C, D]), np.array([0, 0, 1, 1]), np.array([False, False, False, True]))
# A hit, a hit of the wrong class, one on the difficult box, a false one, and a faint hit.
FOUND = Detections(
    np.float32([A, B, D, [0, 30, 9, 40], C]), np.float32([0.9, 0.8, 0.7, 0.6, 0.2]), np.array([0, 1, 1, 0, 1])
)


@pytest.mark.parametrize('voc_mode', ['area', None])
def test_counts_and_the_threshold(voc_mode):
    scores = BoxScores([TRUTH], [FOUND], 2, voc_mode)
    assert scores.confusion(0, 0.5).tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert scores.confusion(0, 0.1).tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]
    assert scores.headline == pytest.approx(50, abs=0.3)
    assert scores.curves[0].at(0.7) == (0.5, 1)
    assert 0.01 <= scores.best_score_thr <= 0.2


@pytest.mark.parametrize(('adds_pixel', 'found'), [(False, 0), (True, 1)])
def test_a_small_box_is_found_in_the_score_and_the_counts_or_in_neither(adds_pixel, found):
    truth = TrueBoxes(np.float32([[20, 20, 26, 26]]), np.array([0]), np.array([False]))
    near = Detections(truth.boxes + 1.2, np.float32([0.9]), np.array([0]))  # an IoU of 0.47
    scores = BoxScores([truth], [near], 1, 'area', adds_pixel)
    assert (scores.headline, scores.confusion(0, 0.5)[0, 0]) == (100 * found, found)


@settings(seeded, max_examples=30)
@given(st.integers(0, 999), st.sampled_from([('area', True), ('area', False), (None, False)]))
def test_the_counts_give_the_recall_of_the_curves_on_crowded_images(seed, rules):
    rng = np.random.default_rng(seed)

    def boxes(count):
        corners = rng.uniform(0, 6, (count, 2))
        return np.float32(np.hstack([corners, corners + rng.uniform(4, 7, (count, 2))])), rng.integers(0, 2, count)

    truths = [TrueBoxes(*boxes(count), np.arange(count) == 4) for count in (0, 3, 6)]
    found = [Detections(own, np.float32(-np.sort(-rng.random(n))), of) for n in (2, 0, 12) for own, of in [boxes(n)]]
    scores = BoxScores(truths, found, 2, *rules)
    counts = sum(scores.confusion(index, 0.3) for index in range(3))
    for label, curve in scores.curves.items():
        recall, precision = curve.at(0.3)
        assert counts[label, label] / counts[label].sum() == pytest.approx(recall)
        assert counts[label, label] / max(counts[:, label].sum(), 1) == pytest.approx(precision)


def test_names_in_any_script_stay_text(tmp_path):
    names = ['<script>alert(1)</script> $x^$ {{ 7*7 }}', '細胞 خلية "&amp;']

    class Fixed(Predictor):
        def predict(self, image):
            return FOUND

    labelled = Labelled([str(photo(tmp_path / '<b>.jpg'))], names, lambda _: TRUTH, 'area')
    report = content.report_on(Fixed(ModelFacts(names, False, 0.5)), labelled, is_val=True)
    tags, texts = set(), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(page.render(report, '<i>'))
    assert {*names, '<b>.jpg', '<i>'} <= set(texts)
    assert not tags & {'script', 'i'}
    assert report.worst[0].verdict == '1 missed, 1 false, 1 of the wrong class'
