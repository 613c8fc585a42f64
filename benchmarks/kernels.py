"""Counting the kernels that a GPU would launch, from the operators that torch dispatches on any device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

# They allocate or relabel memory, and compute nothing.
NO_KERNEL = ('empty', 'new_empty', '_unsafe_view', 'lift_fresh', '_record_function', 'scalar_tensor')
# CUDA's multi-tensor kernels take this many tensors a launch, by the number of lists (MultiTensorApply.cuh).
TENSORS_A_LAUNCH = {1: 110, 2: 64, 3: 48, 4: 36, 5: 30}


class KernelCount(TorchDispatchMode):
    """One for each operator that computes. A library call that launches several, such as an inverse, is still one."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = operator.overloadpacket.__name__
        if name.startswith('_foreach'):
            self.count += _launches([each for each in args if isinstance(each, list) and torch.is_tensor(each[0])])
        elif not (operator.is_view or name.startswith(NO_KERNEL)):
            self.count += 1
        return operator(*args, **kwargs or {})


def count_kernels(work: Callable[[], object]) -> int:
    with KernelCount() as counter:
        work()
    return counter.count


def _launches(lists: list[list[Tensor]]) -> int:
    """Lists whose tensors differ in type or strides fall back to one launch for each tensor."""
    tensors = len(lists[0])
    alike = all(len({(each.dtype, each.stride()) for each in together}) == 1 for together in zip(*lists))
    return -(-tensors // TENSORS_A_LAUNCH[len(lists)]) if alike else tensors
