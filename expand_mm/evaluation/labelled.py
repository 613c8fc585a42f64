"""Images with their true labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS

from ..data.heads import values_under
from ..errors import ExpandError
from ..inference.predictor import Detections, Predictor, Segmentation
from ..quiet import quiet
from ..settings.keys import type_name


@dataclass(frozen=True)
class TrueBoxes:
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray  # for each box, whether it is a crowd or marked as difficult


Truth = TrueBoxes | Segmentation


@dataclass(frozen=True)
class Labelled:
    paths: list[str]
    classes: list[str]
    truth_of: Callable[[int], Truth]  # by an image's place in `paths`. Masks are too large to keep.
    voc_mode: str | None = None  # the `eval_mode` of VOC's metric, where that scores the boxes and not COCO's

    @classmethod
    def of_config(cls, cfg: Config, split: str, has_masks: bool) -> Labelled:
        if not cfg.get(f'{split}_dataloader'):
            raise ExpandError(f'the config has no {split}_dataloader')
        with quiet():
            dataset = DATASETS.build(cfg[f'{split}_dataloader']['dataset'])
        paths = [dataset.get_data_info(index)['img_path'] for index in range(len(dataset))]

        def mask_of(index: int) -> Truth:
            return Segmentation(dataset[index]['data_samples'].gt_sem_seg.data[0].numpy())

        def boxes_of(index: int) -> Truth:
            objects = dataset.get_data_info(index)['instances']
            boxes = np.array([each['bbox'] for each in objects], np.float32).reshape(-1, 4)
            labels = np.array([each['bbox_label'] for each in objects], int)
            return TrueBoxes(boxes, labels, np.array([each['ignore_flag'] for each in objects], bool))

        classes = list(map(str, dataset.metainfo['classes']))
        return cls(paths, classes, mask_of if has_masks else boxes_of, _voc_mode(cfg.get(f'{split}_evaluator')))

    @classmethod
    def by_model(cls, teacher: Predictor, paths: list[str]) -> Labelled:
        """With what ``teacher`` finds as the truth."""

        def truth_of(index: int) -> Truth:
            found = teacher(teacher.read(paths[index]))
            if isinstance(found, Detections):
                return TrueBoxes(found.boxes, found.labels, np.zeros(len(found), bool))
            return found

        return cls(paths, teacher.classes, truth_of)

    def require_classes_of(self, predictor: Predictor) -> None:
        require_same_classes(predictor.classes, self.classes)


def require_same_classes(of_model: list[str], of_data: list[str]) -> None:
    if of_model != of_data:
        raise ExpandError(f"the model's classes, {of_model}, are not the config's, {of_data}")


def _voc_mode(evaluator: object) -> str | None:
    if 'VOCMetric' not in (type_name({'type': kind}) for kind in values_under(evaluator, 'type')):
        return None
    return next(values_under(evaluator, 'eval_mode'), '11points')
