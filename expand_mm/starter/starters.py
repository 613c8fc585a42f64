"""The models that ``init`` offers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mmengine.config import Config

from ..stock import our_config
from ..support.configs import Settings, type_name


@dataclass(frozen=True)
class Starter:
    name: str  # also of its file in configs/starters
    task: str
    # Sizes are the side of a square with that area. `init` starts from the least, and tiles above the tile's.
    least_side: int
    tile: int
    crop: int = 0  # what a segmentor trains on
    pixels: float = 6e8  # how many a run shows on a CPU: five to ten minutes' worth on one thread
    is_pretrained: bool = False

    def settings(self) -> dict[str, Any]:
        return Config.fromfile(our_config(f'starters/{self.name}.py')).to_dict()


# For each task, the first is the default, and --max-ms tries the others in this order.
STARTERS = {
    starter.name: starter
    for starter in (
        Starter('mobilenet', 'boxes', least_side=192, tile=320, pixels=1.4e9, is_pretrained=True),
        Starter('resnet', 'boxes', least_side=128, tile=320),
        Starter('depthwise', 'boxes', least_side=128, tile=320),
        Starter('yolo_lite', 'boxes', least_side=128, tile=320),
        Starter('yolox_nano', 'boxes', least_side=128, tile=320),
        Starter('mobilenet_seg', 'masks', least_side=192, tile=256, crop=128, pixels=3.6e8, is_pretrained=True),
        Starter('unet', 'masks', least_side=140, tile=192, crop=96, pixels=1.1e8),
        Starter('unet_narrow', 'masks', least_side=140, tile=192, crop=96, pixels=1.1e8),
    )
}


def starters_for(task: str) -> list[Starter]:
    return [starter for starter in STARTERS.values() if starter.task == task]


def nearest_starter(model: Settings, task: str) -> Starter:
    """The one whose recipe suits a trained model: with its backbone if there is one, and else with its head."""
    head = 'decode_head' if task == 'masks' else 'bbox_head'

    def likeness(starter: Starter) -> tuple[bool, bool, bool]:
        own = starter.settings()['model']
        same_backbone = type_name(own['backbone']) == type_name(model['backbone'])
        same_head = type_name(own[head]) == type_name(model[head])
        return same_backbone, same_head, not starter.is_pretrained

    return max(starters_for(task), key=likeness)
