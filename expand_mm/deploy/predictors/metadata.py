"""The metadata of an exported model. Its keys and the fields below are part of the file format."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass

from ...images.pixels import Window
from ...images.scaling import Scaling, Size
from .predictor import ModelFacts


@dataclass(frozen=True)
class Suppression:
    """How a raw detector's candidates become its boxes."""

    min_score: float
    best_class_only: bool  # whether each box counts for its best class alone
    clip_to: Size | None  # the size within which the boxes are kept, before they are compared
    iou: float  # of two boxes of one class that overlap by more than this, the worse one goes
    max_boxes: int


@dataclass(frozen=True)
class TiledCanvas:
    """What a detector with tiles sees. Its tiles reach beyond that, and what they report there does not count."""

    size: Size  # that the scaled image is padded to
    beyond_colour: tuple[float, float, float]  # fills the tiles around it
    levels: tuple[tuple[int, int], ...]  # each one's stride, and its places in a cell. Cells come row by row


@dataclass(frozen=True)
class Feeding:
    """What the caller of a raw graph has to do. Sizes are a width and a height."""

    scaling: Scaling | None  # None leaves an image at its own size
    pad_colour: tuple[float, float, float]  # fills what the image does not
    input_size: Size
    stride: Size  # from one tile of an image to the next
    margin: int = 0  # on each side of a detector's tile, in which it reports nothing
    suppression: Suppression | None = None
    canvas: TiledCanvas | None = None


def to_metadata(facts: ModelFacts, feeding: Feeding | None) -> dict[str, str]:
    metadata = {'classes': json.dumps(list(facts.classes))}
    if feeding is None:
        values = "float32 with the file's own values" if facts.window else 'uint8'
        metadata['image'] = f'height x width x RGB, {values}, of any size'
    else:
        metadata.update(_raw_manual(facts.has_masks), feeding=json.dumps(dataclasses.asdict(feeding)))
    if facts.window:
        metadata['window'] = json.dumps(dataclasses.asdict(facts.window))
    if facts.score_thr is not None:
        metadata['score_thr'] = json.dumps(facts.score_thr)
    return metadata


def facts_in(metadata: Mapping[str, str], has_masks: bool, is_deep: bool) -> ModelFacts:
    window = None
    if 'window' in metadata:
        window = Window(**json.loads(metadata['window']))
    elif is_deep:  # Release 0.4.0 kept the window in the graph alone. Only pictures need it.
        window = Window(0.0, 257.0)
    return ModelFacts(json.loads(metadata['classes']), has_masks, json.loads(metadata.get('score_thr', 'null')), window)


def feeding_in(metadata: Mapping[str, str]) -> Feeding:
    fields = json.loads(metadata['feeding'], object_hook=_with_tuples)
    if fields['scaling']:
        fields['scaling'] = Scaling(**fields['scaling'])
    if fields['suppression']:
        fields['suppression'] = Suppression(**fields['suppression'])
    if fields.get('canvas'):
        fields['canvas'] = TiledCanvas(**fields['canvas'])
    return Feeding(**fields)


def _with_tuples(fields: dict[str, object]) -> dict[str, object]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def _raw_manual(has_masks: bool) -> dict[str, str]:
    image = (
        'batch x RGB x height x width, float32 from 0 to 255. Scale the image as feeding.scaling says, and pad it with '
        'feeding.pad_colour: by feeding.margin on all sides, and further at the right and bottom. '
        'Cut it into tiles of feeding.input_size, feeding.stride apart. '
        'With a feeding.canvas, pad to its size first, and with its beyond_colour from there on'
    )
    if has_masks:
        return {'image': image, 'logits': 'batch x classes x height x width. Average where tiles overlap'}
    return {
        'image': image,
        'boxes': "batch x places x (left, top, right, bottom), in the input's pixels",
        'scores': 'batch x places x classes, from 0 to 1. Apply NMS within each class, as feeding.suppression says',
    }
