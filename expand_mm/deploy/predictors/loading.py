"""``expand_mm.load``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ...support.extras import require

if TYPE_CHECKING:
    from .predictor import Predictor


def is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == '.onnx'


def load(path: str | os.PathLike[str], device: str = 'cpu', config: str | None = None) -> Predictor:
    """A checkpoint or an exported model, as a callable from an image's path or an RGB array to its prediction.

    A detector gives ``boxes``, ``scores`` and ``labels``, and a segmentor a ``mask``.

    Args:
        path: A ``.pth`` file, or an ``.onnx`` file, which needs no OpenMMLab.
        device: ``'cpu'``, ``'cuda'`` or the like.
        config: For a checkpoint, a config in place of the one that it holds.
    """
    path = Path(path).expanduser()
    # Imported here, since each kind of file needs libraries that the other does not.
    if is_onnx(path):
        require('runtime')
        from .onnx_predictor import load_onnx

        return load_onnx(path, device)
    require('openmmlab')
    from .checkpoint_predictor import load_checkpoint

    return load_checkpoint(path, device, config)
