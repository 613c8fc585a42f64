"""Recall and precision, on cases small enough to count."""

import json
from pathlib import Path

import pytest
import torch
from runs import config, train

from expand_mm.plugin.metrics.class_scores import distinct_names
from expand_mm.plugin.metrics.detection import CocoPrecisionRecall, VOCPrecisionRecall
from expand_mm.plugin.metrics.segmentation import IoUPrecisionRecall

LEFT, RIGHT, ELSEWHERE = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]


def boxes(corners, labels, **more):
    return dict(bboxes=torch.tensor(corners).float().view(-1, 4), labels=torch.tensor(labels).long(), **more)


def evaluate(metric, sample):
    metric.dataset_meta = dict(classes=('found', 'missed', 'absent'))
    metric.process({}, [sample])
    return {name.rpartition('/')[2]: value for name, value in metric.evaluate(1).items()}


@pytest.mark.parametrize(
    ('threshold', 'recall', 'precision'), [(0.95, 0, 0), (0.8, 0.5, 1), (0.5, 0.5, 0.5), (0.1, 1, 2 / 3)]
)
def test_detection_counts_at_the_threshold(threshold, recall, precision):
    sample = dict(
        gt_instances=boxes([LEFT, RIGHT, LEFT], [0, 0, 1]),
        ignored_instances=boxes([], []),
        pred_instances=boxes([RIGHT, LEFT, ELSEWHERE], [0, 0, 0], scores=torch.tensor([0.2, 0.9, 0.6])),
    )
    scores = evaluate(VOCPrecisionRecall(score_thr=threshold, eval_mode='area'), sample)
    assert (scores['Recall.found'], scores['Precision.found']) == pytest.approx((recall, precision))
    assert (scores['mRecall'], scores['mPrecision']) == pytest.approx((recall / 2, precision / 2))
    assert scores['mAP'] == pytest.approx((0.5 + 0.5 * 2 / 3) / 2)
    assert scores['Precision.missed'] == 0
    assert 'Precision.absent' not in scores


def test_segmentation_counts_a_class_that_is_never_predicted_as_zero():
    labels, predictions = torch.tensor([[[0, 0, 0], [1, 255, 255]]]), torch.zeros(1, 2, 3).long()
    sample = dict(gt_sem_seg=dict(data=labels), pred_sem_seg=dict(data=predictions))
    scores = evaluate(IoUPrecisionRecall(iou_metrics=['mIoU', 'mFscore']), sample)
    assert (scores['mIoU'], scores['mRecall'], scores['mPrecision']) == (37.5, 50, 37.5)
    assert (scores['Precision.found'], scores['Precision.missed']) == (75, 0)


def test_any_class_names_give_the_same_logged_scores(data, tmp_path):
    def logged(*names):
        classes = dict(classes=(*names, *map(str, range(100, 119 - len(names)))), palette=[[0, 0, 0]] * 19)
        cfg = config('segmentor', data, train_cfg__val_interval=2)
        cfg.val_dataloader.dataset.update(type='BaseSegDataset', metainfo=classes, img_suffix='_leftImg8bit.png')
        cfg.val_dataloader.dataset.seg_map_suffix = '_gtFine_labelTrainIds.png'
        done = train(cfg, tmp_path / str(names[0]))
        last = json.loads(next(Path(done.work_dir).glob('*/*/scalars.json')).read_text().splitlines()[-1])
        return [value for key, value in last.items() if key.startswith(('m', 'IoU.', 'Recall.', 'Precision.'))]

    assert logged('blossom', *['timer', 'other', 'other', 7, 'tv/loss', 'other'] * 3) == logged('road')


def test_names_are_made_distinct():
    assert distinct_names(['a', 1, '1', 'a#0', 'a']) == ['a#0#0', '1#1', '1#2', 'a#0#3', 'a#4']


def test_coco_counts_as_voc_does_and_ignores_crowds(tmp_path):
    labelled = [([0, 0, 10, 10], 5, 0), ([20, 0, 10, 10], 5, 0), ([0, 0, 10, 10], 9, 0), ([70, 70, 10, 10], 5, 1)]
    content = dict(
        info={},
        images=[dict(id=1, width=99, height=99)],
        categories=[dict(id=5, name='found'), dict(id=9, name='missed'), dict(id=11, name='absent')],
        annotations=[
            dict(id=number, image_id=1, bbox=box, area=100, category_id=category, iscrowd=crowd)
            for number, (box, category, crowd) in enumerate(labelled, 1)
        ],
    )
    (tmp_path / 'labels.json').write_text(json.dumps(content))
    found = boxes([RIGHT, LEFT, ELSEWHERE, [72, 72, 75, 75]], [0] * 4, scores=torch.tensor([0.2, 0.9, 0.6, 0.7]))
    metric = CocoPrecisionRecall(ann_file=str(tmp_path / 'labels.json'))
    scores = evaluate(metric, dict(img_id=1, ori_shape=(99, 99), pred_instances=found))
    assert (scores['Recall.found'], scores['Precision.found'], scores['mRecall']) == (0.5, 0.5, 0.25)
    assert 'bbox_mAP' in scores
    nothing = boxes([], [], scores=torch.tensor([]))
    assert evaluate(metric, dict(img_id=1, ori_shape=(99, 99), pred_instances=nothing))['mPrecision'] == 0
