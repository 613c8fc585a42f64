"""What a student is compared with its teacher on, and how. No loss has parameters of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import ExpandError


class Loss(ABC):
    # The module whose output is compared: the first of these that the model has.
    paths: tuple[str, ...]
    needs: str

    def tap(self, model: nn.Module) -> nn.Module:
        modules = dict(model.named_modules())
        for path in self.paths:
            if path in modules:
                return modules[path]
        raise ExpandError(
            f'Distiller: this loss needs {self.needs}, and {type(model).__name__} has no {self.paths[-1]}'
        )

    def select(self, model: Any, output: Any) -> list[Tensor]:
        """The maps to compare, from the tapped module's output."""
        return [output] if isinstance(output, Tensor) else list(output)

    @abstractmethod
    def teach(self, teacher: Any, inputs: Tensor) -> list[Tensor]:
        """The teacher's maps."""

    @abstractmethod
    def distance(self, ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
        """The loss on one pair of maps of the same size."""

    def compare(self, student: Sequence[Tensor], teacher: Sequence[Tensor], temperature: float) -> Tensor:
        if len(student) != len(teacher):
            raise ExpandError(f'Distiller: the student has {len(student)} levels and the teacher {len(teacher)}')
        distances = []
        for ours, theirs in zip(student, teacher):
            theirs = F.interpolate(theirs.float(), ours.shape[2:], mode='bilinear')
            distances.append(self.distance(ours.float(), theirs, temperature))
        return torch.stack(distances).mean()


class SoftLabel(Loss):
    """The KL divergence between the class distributions at each pixel."""

    paths, needs = ('decode_head.conv_seg',), 'a segmentor with one per-pixel decode head'

    def teach(self, teacher: Any, inputs: Tensor) -> list[Tensor]:
        return [teacher.decode_head(teacher.extract_feat(inputs))]

    def distance(self, ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
        _check_channels(ours, theirs)
        if ours.shape[1] == 1:
            return _binary_divergence(ours, theirs, temperature).mean()
        ours, theirs = (F.log_softmax(logits / temperature, dim=1) for logits in (ours, theirs))
        return F.kl_div(ours, theirs, reduction='none', log_target=True).sum(dim=1).mean() * temperature**2


class Feature(Loss):
    """Attention transfer: where each level's features are strong. The two models may differ in width."""

    paths, needs = ('neck', 'backbone'), 'a detector'

    def teach(self, teacher: Any, inputs: Tensor) -> list[Tensor]:
        return self.select(teacher, teacher.extract_feat(inputs))

    def distance(self, ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
        ours, theirs = (F.normalize(features.square().mean(dim=1).flatten(1)) for features in (ours, theirs))
        return (ours - theirs).square().sum(dim=1).mean()


class Logit(Loss):
    """The binary KL divergence between the class scores of each prior, summed over classes."""

    paths, needs = ('bbox_head',), 'a dense detector'

    def select(self, model: Any, output: Any) -> list[Tensor]:
        head, maps = model.bbox_head, list(output[0])
        if any(scores.ndim != 4 for scores in maps):
            raise ExpandError(f"Distiller: loss='logit' needs a dense head, and {type(head).__name__} is none")
        if hasattr(head, 'num_attrib'):  # YOLOV3Head packs four box values before each anchor's scores.
            return [scores.unflatten(1, (-1, head.num_attrib))[:, :, 4:].flatten(1, 2) for scores in maps]
        return maps

    def teach(self, teacher: Any, inputs: Tensor) -> list[Tensor]:
        return self.select(teacher, teacher.bbox_head(teacher.extract_feat(inputs)))

    def distance(self, ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
        _check_channels(ours, theirs)
        return _binary_divergence(ours, theirs, temperature).sum(dim=1).mean()


LOSSES: dict[str, Loss] = {'soft_label': SoftLabel(), 'feature': Feature(), 'logit': Logit()}


def default_loss(student: nn.Module) -> str:
    return 'soft_label' if hasattr(student, 'decode_head') else 'feature'


def _check_channels(ours: Tensor, theirs: Tensor) -> None:
    if ours.shape[1] != theirs.shape[1]:
        raise ExpandError(
            f'Distiller: the student gives {ours.shape[1]} scores per position and the teacher {theirs.shape[1]}. '
            'They need the same classes and anchors'
        )


def _binary_divergence(ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
    target = torch.sigmoid(theirs / temperature)
    cross, own = (F.binary_cross_entropy_with_logits(x / temperature, target, reduction='none') for x in (ours, theirs))
    return (cross - own) * temperature**2
