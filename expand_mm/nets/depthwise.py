"""A depthwise conv that trains quickly on a CPU."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight


class DepthwiseConv2d(nn.Conv2d):
    """Computes what ``nn.Conv2d`` does.

    On a CPU, torch 2.1 takes up to 300 times as long for the gradient of a depthwise conv's input as for the conv
    itself. That gradient is a depthwise conv too, so this layer takes it with the forward kernel.
    """

    @staticmethod
    def can_replace(layer: nn.Module) -> bool:
        if type(layer) is not nn.Conv2d or layer.bias is not None:
            return False
        is_depthwise = 1 < layer.groups == layer.in_channels == layer.out_channels
        return is_depthwise and layer.dilation == (1, 1) and layer.padding_mode == 'zeros' and _pads_half(layer)

    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        learns = torch.is_grad_enabled() and x.requires_grad and not torch.jit.is_tracing()
        if learns and x.device.type == 'cpu' and not torch.is_autocast_cpu_enabled():
            return _Convolution.apply(x, weight, self.stride, self.padding)
        return super()._conv_forward(x, weight, bias)


def _pads_half(layer: nn.Conv2d) -> bool:
    return layer.kernel_size == tuple(2 * side + 1 for side in layer.padding if isinstance(side, int))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, stride: tuple[int, int], padding: tuple[int, int]) -> Tensor:
        context.save_for_backward(x, weight)
        context.stride = stride
        context.padding = padding
        return F.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        (gradient,) = gradients
        x, weight = context.saved_tensors
        spread = gradient
        if context.stride != (1, 1):
            spread = torch.zeros_like(x)
            spread[:, :, :: context.stride[0], :: context.stride[1]] = gradient
        of_input = F.conv2d(spread, weight.flip(2, 3), None, 1, context.padding, groups=len(weight))
        if not weight.requires_grad:
            return of_input, None, None, None
        of_weight = conv2d_weight(x, weight.shape, gradient, context.stride, context.padding, groups=len(weight))
        return of_input, of_weight, None, None
