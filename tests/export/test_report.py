"""A report's counts, and its page."""

import html.parser

import numpy as np
import pytest
from folders import photo

from expand_mm.evaluation.boxes import BoxScores
from expand_mm.evaluation.labelled import Labelled, TrueBoxes
from expand_mm.inference.predictor import Detections, ModelFacts, Predictor
from expand_mm.report import content, page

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
