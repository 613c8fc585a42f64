"""ExpandNets for OpenMMLab: train each conv as a product of wider factors, and ship the original model."""

from importlib.util import find_spec

from . import patches
from .algebra.model import factors
from .errors import ExpandError
from .inference.loading import load
from .models.expanding import expand, merge

__version__ = '0.5.0'
__all__ = ['ExpandError', 'expand', 'factors', 'load', 'merge']

patches.patch_layer_loading()

if find_spec('mmengine'):  # The algebra and ONNX models work without it.
    from .analysis.confusion import GradientConfusionHook
    from .analysis.label_noise import CorruptLabels
    from .data.loading import GreyToColour
    from .data.masks import MaskValues
    from .data.object_crop import ObjectCrop
    from .distillation.distiller import Distiller
    from .engine.hook import ExpandHook
    from .models.wrapper import ExpandWrapper
    from .nets.mobilenet import MobileNetV1
    from .nets.tiling import TiledDetector
    from .nets.timm_backbone import TimmBackbone
    from .nets.yolo_lite import YOLOLite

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
