"""Opening checkpoints without running code from them, on old and new torch alike.

MMEngine's checkpoints hold log buffers and numpy values, which ``weights_only=True`` refuses.
"""

from __future__ import annotations

import contextlib
import pickle
import types
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint as mmengine_checkpoint

from ...support.errors import ExpandError, is_out_of_memory

_ARRAY = np.empty(0).__reduce__()[0]
_SCALAR = np.float64(0).__reduce__()[0]
_NUMPY = {
    'numpy.ndarray': np.ndarray,
    'numpy.dtype': np.dtype,
    **{f'numpy.{core}.multiarray._reconstruct': _ARRAY for core in ('core', '_core')},
    **{f'numpy.{core}.multiarray.scalar': _SCALAR for core in ('core', '_core')},
}
_DATA_BUILDERS = {
    'collections.OrderedDict',
    '_codecs.encode',
    'torch.Size',
    'torch._utils._rebuild_tensor_v2',
    'torch._utils._rebuild_parameter',
}


class Unread:
    """Stands in for any class or function that a pickle names and we do not call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    __setstate__ = __setitem__ = __call__ = append = extend = add = __init__


class _Dict(dict):
    """Stands in for ``ConfigDict``: its items, without its attributes."""

    def __setstate__(self, state: Any) -> None:
        pass


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        path = f'{module}.{name}'
        if path in _DATA_BUILDERS:
            return super().find_class(module, name)
        return _Dict if path == 'mmengine.config.config.ConfigDict' else _NUMPY.get(path, Unread)


_data_pickle: Any = types.ModuleType('data_pickle')
_data_pickle.Unpickler = _DataUnpickler
_data_pickle.load = lambda file, **kwargs: _DataUnpickler(file, **kwargs).load()


def read_checkpoint(path: Path) -> Mapping[str, Any]:
    """Read a file's tensors and plain data onto the CPU. Any other object comes back as ``Unread``."""
    try:
        with open(path, 'rb') as file:
            if zipfile.is_zipfile(file):
                _check_archive(zipfile.ZipFile(file))
            file.seek(0)
            checkpoint = torch.load(file, map_location='cpu', pickle_module=_data_pickle)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ExpandError(f'{path}: {error.strerror}') from None
    except Exception as error:  # Damaged bytes can fail in any way.
        if is_out_of_memory(error):
            raise MemoryError(f'{path} is too large to read here') from None
        detail = (str(error).splitlines() or [type(error).__name__])[0][:100]
        raise ExpandError(f'{path} is cut short, damaged or not a checkpoint ({detail})') from None
    if not isinstance(checkpoint, Mapping):
        raise ExpandError(f'{path} is not a checkpoint: it holds no dict. Save a state_dict, not a whole model')
    return checkpoint


def _check_archive(archive: zipfile.ZipFile) -> None:
    if any('constants.pkl' in name.lower() for name in archive.namelist()):
        raise ValueError('it is a TorchScript program')  # torch.load would hand it to torch.jit
    # torch.load skips the checksums, and torch.save can be told to leave them at zero.
    if any(member.CRC for member in archive.infolist()) and archive.testzip():
        raise ValueError('a checksum is wrong')


def _history_method(owner: Any, name: str) -> Any:
    """The only use of ``getattr`` that an MMEngine checkpoint needs."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise pickle.UnpicklingError(f'the checkpoint asks for the attribute {name!r}, which is not allowed')
    return getattr(HistoryBuffer, name)


@contextlib.contextmanager
def allow_mmengine_types() -> Iterator[None]:
    """Let torch's safe loader, the default from 2.6 on, accept what MMEngine itself saves, and nothing else."""
    with contextlib.ExitStack() as stack:
        if torch.__version__ >= '2.6':
            stack.enter_context(_allow_list())
            # onedl-mmengine's loader would run the code in any file that the safe one refuses.
            if lenient := getattr(mmengine_checkpoint, '_safe_torch_load', None):
                stack.callback(setattr, mmengine_checkpoint, '_safe_torch_load', lenient)
                mmengine_checkpoint._safe_torch_load = torch.load
        yield


def _allow_list() -> contextlib.AbstractContextManager[Any]:
    serialization: Any = torch.serialization
    allowed = [
        HistoryBuffer,
        ConfigDict,
        slice,
        *((_history_method, f'{module}.getattr') for module in ('builtins', '__builtin__')),
        *((builder, path) for path, builder in _NUMPY.items()),
        *{type(np.dtype(code)) for code in '?bhilqBHILQefdU'},
    ]
    present = serialization.get_safe_globals()  # The context removes what it was given, even if a user added it.
    return serialization.safe_globals([item for item in allowed if item not in present])
