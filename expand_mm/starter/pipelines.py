"""The steps that load, scale and augment a recipe's images."""

from __future__ import annotations

from ..data.loading import Step, loading_steps
from ..plugin.settings.text import Code
from .folders.reading import Understood
from .mirroring import handed_classes
from .recipe import Recipe

# Images that are seen whole are scaled at random by up to this share. Tiled ones keep their one scale.
BOX_ZOOM = 0.3
MASK_ZOOM = 0.25
SHIFT = 0.1
# A tiled segmentor draws its crop anew, up to ten times, while one class fills more than this share of it.
FULLEST_CROP = 0.995
ANNOTATIONS = {'type': 'LoadAnnotations'}


def pipelines(understood: Understood, recipe: Recipe) -> tuple[list[Step], list[Step]]:
    """For training and for testing. They name the config's variables ``size`` and ``crop``."""
    sixteen_bits = all(image.depth in ('uint16', 'int16') for image in understood.facts.values())
    loading = loading_steps(understood.window, sixteen_bits)
    flip = {'type': 'RandomFlip', 'prob': 0.0 if handed_classes(understood.labels.classes) else 0.5}
    if recipe.has_masks:
        resize: Step = {'type': 'Resize', 'scale': Code('size'), 'keep_ratio': True}
        moves = _mask_moves(recipe)
        pack = {'type': 'PackSegInputs'}
    else:
        grey = _padding(recipe)
        width = Code('size[0]')
        height = Code('size[1]')
        resize = {'type': 'FixShapeResize', 'width': width, 'height': height, 'keep_ratio': True}
        resize = {**resize, 'pad_val': {'img': grey}}
        moves = _box_moves(recipe, grey)
        pack = {'type': 'PackDetInputs'}
    # A test loads its labels after the resize, so that they stay in the image's own pixels.
    return [*loading, ANNOTATIONS, resize, *moves, flip, pack], [*loading, resize, ANNOTATIONS, pack]


def _padding(recipe: Recipe) -> tuple[int, ...]:
    """The colour that the model sees as zero, as blue, green and red."""
    preprocessor = recipe.settings['model']['data_preprocessor']
    mean = preprocessor.get('mean') or (0, 0, 0)
    return tuple(map(round, mean[::-1] if preprocessor.get('bgr_to_rgb') else mean))


def _box_moves(recipe: Recipe, padding: tuple[int, ...]) -> list[Step]:
    move: Step = {'type': 'ObjectCrop', 'size': Code('crop[0]')}
    if recipe.crop is None:
        move = {
            'type': 'RandomAffine',
            'max_rotate_degree': 0,
            'max_shear_degree': 0,
            'max_translate_ratio': SHIFT,
            'scaling_ratio_range': (1 - BOX_ZOOM, 1 + BOX_ZOOM),
            'border_val': padding,
        }
    return [move, {'type': 'FilterAnnotations', 'min_gt_bbox_wh': (2, 2), 'keep_empty': False}]


def _mask_moves(recipe: Recipe) -> list[Step]:
    crop = {'type': 'RandomCrop', 'crop_size': Code('crop')}
    if recipe.tiles:
        return [{**crop, 'cat_max_ratio': FULLEST_CROP}]
    zoom = 1 - MASK_ZOOM, 1 + MASK_ZOOM
    return [{'type': 'RandomResize', 'scale': Code('size'), 'ratio_range': zoom, 'keep_ratio': True}, crop]
