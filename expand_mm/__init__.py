"""ExpandNets for OpenMMLab: train each conv as a product of wider factors, and ship the original model."""

from importlib.util import find_spec

from .deploy.predictors.loading import load
from .support.errors import ExpandError

__version__ = '0.6.0'
__all__ = ['ExpandError', 'load']

if find_spec('torch'):  # An ONNX model runs without it.
    from .algebra.model import factors
    from .plugin.models.expanding import expand, merge
    from .support import patches

    patches.patch_layer_loading()
    __all__ += ['expand', 'factors', 'merge']

if find_spec('torch') and find_spec('mmengine'):  # The algebra works without it.
    from .data.loading import GreyToColour
    from .data.masks import MaskValues
    from .data.object_crop import ObjectCrop
    from .nets.mobilenet import MobileNetV1
    from .nets.tiling import TiledDetector
    from .nets.timm_backbone import TimmBackbone
    from .nets.yolo_lite import YOLOLite
    from .plugin.distillation.distiller import Distiller
    from .plugin.engine.hook import ExpandHook
    from .plugin.models.wrapper import ExpandWrapper
    from .studies.analysis.confusion import GradientConfusionHook
    from .studies.analysis.label_noise import CorruptLabels

    patches.patch_mmengine()
    __all__ += [
        'CorruptLabels',
        'Distiller',
        'ExpandHook',
        'ExpandWrapper',
        'GradientConfusionHook',
        'GreyToColour',
        'MaskValues',
        'MobileNetV1',
        'ObjectCrop',
        'TiledDetector',
        'TimmBackbone',
        'YOLOLite',
    ]
