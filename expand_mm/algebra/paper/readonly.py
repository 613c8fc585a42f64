"""A product of factors that refuses writes, which would otherwise vanish with it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...support.errors import ExpandError

_WRITES = ('__setitem__', '__set__', '__iadd__', '__isub__', '__imul__', '__itruediv__', '__idiv__', '__ipow__')


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class ReadOnly(Tensor):
    """Views of it are read-only too. Anything computed from it is an ordinary tensor."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, '__name__', '')
        kwargs = kwargs or {}
        first = args[0] if args else kwargs.get('tensor')
        writes = name in _WRITES or (name.endswith('_') and not name.endswith('__'))
        if isinstance(first if writes else kwargs.get('out'), cls):
            raise ExpandError(
                "under init='paper', a layer's weight is a product of factors and cannot be changed. "
                'Change it before expanding or after merging, or use load_state_dict'
            )
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs)
            shared = type(result) is Tensor and isinstance(first, cls) and _memory(result) == _memory(first)
            return result.as_subclass(cls) if shared else result

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.detach().clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.detach().clone().__reduce_ex__(protocol)
