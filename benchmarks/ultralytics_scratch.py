"""Ultralytics' nano detector from random weights, for a given time on one thread, on a config from ``init``.

Install ``ultralytics`` yourself; nothing else here needs it. It runs offline, and is scored as our own models are.
"""

from __future__ import annotations

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config

from expand_mm.data.datasets import enter_scope
from expand_mm.deploy.predictors.predictor import Detections, ModelFacts, Predictor
from expand_mm.deploy.scoring.labelled import Labelled
from expand_mm.deploy.scoring.running import score
from expand_mm.plugin.settings.reading import load_config

MODEL = 'yolo11n.yaml'  # the architecture alone
BATCH = 16


class Ultralytics(Predictor):
    def __init__(self, weights: Path, classes: list[str], side: int) -> None:
        from ultralytics import YOLO

        super().__init__(ModelFacts(classes, has_masks=False))
        self.model = YOLO(weights)
        self.side = side

    def predict(self, image: np.ndarray) -> Detections:
        (result,) = self.model.predict(image[:, :, ::-1], imgsz=self.side, conf=0.001, iou=0.5, verbose=False)
        boxes = result.boxes.numpy()
        return Detections(boxes.xyxy, boxes.conf, boxes.cls.astype(int))


def write_dataset(cfg: Config, folder: Path) -> Path:
    """The config's train split in YOLO's layout. A few images stand for val, which Ultralytics scores at the end."""
    for split, count in (('train', None), ('val', BATCH)):
        dataset = cfg[f'{split}_dataloader'].dataset
        coco = json.loads(Path(dataset.ann_file).read_text())
        images = {image['id']: image for image in coco['images'][:count]}
        for kind in ('images', 'labels'):
            (folder / kind / split).mkdir(parents=True)
        for number, image in images.items():
            source = Path(dataset.data_root, image['file_name'])
            (folder / f'images/{split}/{number}{source.suffix}').symlink_to(source)
        for box in coco['annotations']:
            if box['image_id'] in images and not box['iscrowd']:
                size = np.array([images[box['image_id']][side] for side in ('width', 'height')])
                corner, sides = np.reshape(box['bbox'], (2, 2)) / size
                with open(folder / f'labels/{split}/{box["image_id"]}.txt', 'a') as file:
                    print(box['category_id'] - 1, *(corner + sides / 2), *sides, file=file)
    path = folder / 'data.yaml'
    path.write_text(
        json.dumps({'path': str(folder), 'train': 'images/train', 'val': 'images/val', 'names': cfg.classes})
    )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config')
    parser.add_argument('--epochs', type=int, required=True, help='choose them to match the processor time')
    parser.add_argument('--side', type=int, help="the input's longer side (default: the config's)")
    args = parser.parse_args()
    cfg = load_config(args.config)
    enter_scope(cfg)
    side = args.side or max(cfg.size)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE='true', YOLO_AUTOINSTALL='false', YOLO_CONFIG_DIR=folder)
        from ultralytics import YOLO, utils

        for font in ('Arial.ttf', 'Arial.Unicode.ttf'):  # It would download these even offline. Nothing is drawn.
            (utils.USER_CONFIG_DIR / font).touch()
        model = YOLO(MODEL)
        model.add_callback('on_pretrain_routine_end', lambda _: torch.set_num_threads(1))
        start = time.process_time()
        options = {'imgsz': side, 'batch': BATCH, 'nbs': BATCH, 'cache': 'ram', 'workers': 0, 'device': 'cpu'}
        offline = {'pretrained': False, 'amp': False, 'plots': False, 'val': False}
        data = write_dataset(cfg, Path(folder))
        model.train(data=data, epochs=args.epochs, project=folder, seed=0, **options, **offline)
        seconds = time.process_time() - start
        predictor = Ultralytics(model.trainer.last, cfg.classes, side)
        for split in ('val', 'test'):
            print(f'{split} mAP50: {score(predictor, Labelled.of_config(cfg, split, has_masks=False)).headline:.2f}')
    print(f'Processor time of the training: {seconds:.0f} s')


if __name__ == '__main__':
    main()
