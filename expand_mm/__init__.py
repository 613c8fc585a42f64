"""ExpandNets for OpenMMLab: train each conv as a product of wider factors, and ship the original model."""

from importlib.util import find_spec

from .algebra import loading, saved, stepping
from .algebra.model import factors
from .errors import ExpandError
from .models.expanding import expand, merge

__version__ = '0.4.0'
__all__ = ['ExpandError', 'expand', 'factors', 'merge']

loading.install()
saved.install()
stepping.install()

if find_spec('mmengine'):  # The algebra works without it.
    from .analysis.confusion import GradientConfusionHook
    from .analysis.label_noise import CorruptLabels
    from .cls.mobilenet import MobileNetV1
    from .data.loading import GreyToColour
    from .data.masks import MaskValues
    from .det.yolo_lite import YOLOLite
    from .distillation.distiller import Distiller
    from .engine import runner_patch
    from .engine.hook import ExpandHook
    from .models.wrapper import ExpandWrapper

    runner_patch.install()
    __all__ += [
        'CorruptLabels',
        'Distiller',
        'ExpandHook',
        'ExpandWrapper',
        'GradientConfusionHook',
        'GreyToColour',
        'MaskValues',
        'MobileNetV1',
        'YOLOLite',
    ]
