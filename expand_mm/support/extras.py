"""The libraries that only some features need."""

from __future__ import annotations

from importlib.util import find_spec

from .errors import ExpandError

MODULES = {
    'export': ('onnx', 'onnxruntime'),
    'runtime': ('onnxruntime', 'cv2'),
    'pretrained': ('timm',),
    'openmmlab': ('mmengine', 'mmcv'),
}


def has(extra: str) -> bool:
    return all(map(find_spec, MODULES[extra]))


def require(extra: str) -> None:
    if has(extra):
        return
    remedy = f"run pip install '.[{extra}]' in expand_mm's folder"
    if extra == 'openmmlab':
        remedy = 'install OpenMMLab, or use an ONNX file from export'
    raise ExpandError(f'this needs {" and ".join(MODULES[extra])}: {remedy}')
