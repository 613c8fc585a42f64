"""Keeping the chains' arithmetic exact, whatever the run has chosen for its model."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import torch

from ..compose import without_autocast


@contextlib.contextmanager
def exactly(device: torch.device) -> Iterator[None]:
    """No autograd, no autocast, and matrix products in full float32. With fewer digits, the roots can diverge."""
    allow_deterministic_products()
    with torch.no_grad(), without_autocast(device), _full_precision():
        yield


def allow_deterministic_products() -> None:
    """In deterministic mode, cuBLAS raises without this variable. A plain net of convs never calls cuBLAS."""
    if torch.are_deterministic_algorithms_enabled():
        os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')


@contextlib.contextmanager
def _full_precision() -> Iterator[None]:
    """torch 2.9 adds a setting for each backend. The older, common one then raises wherever the two disagree."""
    backends = []
    if hasattr(torch.backends, 'fp32_precision'):
        backends = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    reduced = {backend: backend.fp32_precision for backend in backends if backend.fp32_precision in ('tf32', 'bf16')}
    try:
        common = torch.get_float32_matmul_precision()
    except RuntimeError:
        common = 'highest'  # The run has left it so, and used the backends' settings.
    with contextlib.ExitStack() as restore:
        for backend, precision in reduced.items():
            restore.callback(setattr, backend, 'fp32_precision', precision)
            backend.fp32_precision = 'ieee'
        if common != 'highest':
            restore.callback(torch.set_float32_matmul_precision, common)
            torch.set_float32_matmul_precision('highest')
        yield
