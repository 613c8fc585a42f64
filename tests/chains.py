"""The reference that the algebra is held against: a literal chain of ``nn.Conv2d``, built from the rules alone."""

import torch
from torch import nn

import expand_mm


def literal_chain(layer, activation=None):
    """All padding goes first, the stride on the last factor wider than 1x1, and the bias last."""
    factors = expand_mm.factors(layer)
    wide = [index for index, factor in enumerate(factors) if factor.shape[2:].numel() > 1]
    links = []
    for index, factor in enumerate(factors):
        bias = layer.bias is not None and index == len(factors) - 1
        if isinstance(layer, nn.Linear):
            link = nn.Linear(factor.shape[1], factor.shape[0], bias=bias)
        else:
            link = nn.Conv2d(
                factor.shape[1] * layer.groups,
                factor.shape[0],
                tuple(factor.shape[2:]),
                stride=layer.stride if index == max(wide, default=0) else 1,
                padding=_padding(layer) if index == 0 else 0,
                padding_mode=layer.padding_mode,
                dilation=layer.dilation,
                groups=layer.groups,
                bias=bias,
            )
        link.weight = nn.Parameter(factor.detach().clone())
        if bias:
            link.bias = nn.Parameter(layer.bias.detach().clone())
        links += [activation, link] if activation and index else [link]
    return nn.Sequential(*links)


def _padding(layer):
    if layer.padding == 'same':
        return tuple(d * (k - 1) // 2 for d, k in zip(layer.dilation, layer.kernel_size))
    return layer.padding


def shake(model, amount=0.1):
    """Move every parameter off its start, where the frames are sparse and could hide a fault."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=amount)
    return model


def small_net():
    return nn.Sequential(
        nn.Conv2d(3, 8, 5, padding=2, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3, padding=1, groups=8),
        nn.Conv2d(8, 6, 1),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(24, 5),
    )
