"""The reference that the algebra is held against: a literal chain of ``nn.Conv2d``, built from the rules alone."""

import torch
from hypothesis import settings
from hypothesis import strategies as st
from torch import nn

import expand_mm

seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def convs(draw):
    torch.manual_seed(draw(st.integers(0, 999)))
    groups = draw(st.sampled_from([1, 1, 2, 5]))
    kernel = draw(st.sampled_from([(3, 3), (5, 5), (7, 7), (9, 9), (11, 11)]) | pairs(1, 5))
    stride, padding = draw(pairs(1, 3)), draw(pairs(0, 3))
    if stride == (1, 1) and kernel[0] % 2 and kernel[1] % 2 and draw(st.booleans()):
        padding = 'same'
    return nn.Conv2d(
        groups * draw(st.integers(1, 3)),
        groups * draw(st.integers(1, 3)),
        kernel,
        stride,
        padding,
        dilation=draw(pairs(1, 2)),
        groups=groups,
        bias=draw(st.booleans()),
        padding_mode=draw(st.sampled_from(['zeros', 'reflect', 'replicate', 'circular'])),
        dtype=torch.float64,
    )


def input_for(layer):
    if isinstance(layer, nn.Linear):
        return torch.randn(2, 3, layer.in_features, dtype=torch.float64, requires_grad=True)
    size = [d * k + 3 for d, k in zip(layer.dilation, layer.kernel_size)]
    return torch.randn(2, layer.in_channels, *size, dtype=torch.float64, requires_grad=True)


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
