"""Images with their true labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS

from ...data.class_names import require_same_classes
from ...support.configs import type_name, values_under
from ...support.errors import ExpandError
from ...support.quiet import quiet
from ..predictors.predictor import Detections, Predictor, Segmentation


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
    adds_pixel: bool = False  # VOC's files count a box's last pixel as part of it, and so does its metric on them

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
        voc_mode = _voc_mode(cfg.get(f'{split}_evaluator'))
        adds_pixel = voc_mode is not None and _reads_voc_files(dataset)
        return cls(paths, classes, mask_of if has_masks else boxes_of, voc_mode, adds_pixel)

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


def _reads_voc_files(dataset: object) -> bool:
    from mmdet.datasets import XMLDataset

    parts = getattr(dataset, 'datasets', [dataset])
    return all(isinstance(part, XMLDataset) for part in parts)


def _voc_mode(evaluator: object) -> str | None:
    if 'VOCMetric' not in (type_name({'type': kind}) for kind in values_under(evaluator, 'type')):
        return None
    return next(values_under(evaluator, 'eval_mode'), '11points')
