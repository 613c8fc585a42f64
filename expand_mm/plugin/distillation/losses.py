"""What a student is compared with its teacher on, and how. No loss has parameters of its own."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...support.errors import ExpandError

# Added to the student's correlation matrix, so that channels that repeat one another leave the fit stable.
RIDGE = 0.01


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

    def maps(self, output: Any) -> list[Tensor]:
        """The tapped module's output, level by level."""
        maps = [output] if isinstance(output, Tensor) else list(output)
        if not all(isinstance(each, Tensor) and each.ndim == 4 for each in maps):
            raise ExpandError(f'Distiller: this loss needs {self.needs}, and {self.paths[-1]} gives no such maps')
        return maps

    def select(self, model: Any, maps: list[Tensor]) -> list[Tensor]:
        """The part of each map that counts."""
        return maps

    @abstractmethod
    def teach(self, teacher: Any, inputs: Tensor) -> Any:
        """The output of the teacher's tapped module."""

    @abstractmethod
    def distance(self, ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
        """The loss on one pair of maps of the same size."""

    def compare(self, student: Sequence[Tensor], teacher: Sequence[Tensor], temperature: float) -> Tensor:
        """Each of the student's levels meets the teacher's that is nearest in size, and then in place."""
        distances = []
        for index, ours in enumerate(student):
            gaps = [(abs(math.log(each.shape[3] / ours.shape[3])), abs(at - index)) for at, each in enumerate(teacher)]
            theirs = F.interpolate(teacher[gaps.index(min(gaps))].float(), ours.shape[2:], mode='bilinear')
            distances.append(self.distance(ours, theirs, temperature))
        return torch.stack(distances).mean()


class Feature(Loss):
    """The share of the teacher's features that no 1x1 conv on the student's explains. That conv is solved for."""

    paths = ('neck', 'backbone')
    needs = 'a model with feature maps'

    def teach(self, teacher: Any, inputs: Tensor) -> Any:
        return teacher.extract_feat(inputs)

    def distance(self, ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
        x, y = (F.layer_norm(rows := each.transpose(0, 1).flatten(1), rows.shape[1:]) for each in (ours, theirs))
        with torch.no_grad():
            correlation = x @ x.T / x.shape[1] + RIDGE * torch.eye(len(x), device=x.device)
            adapter = torch.linalg.solve_ex(correlation, x @ y.T / x.shape[1]).result
        return F.mse_loss(adapter.T @ x, y)


class _Scores(Loss):
    """The KL divergence between where each class scores high, so that rare classes count as much as the background."""

    def distance(self, ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
        if ours.shape[1] != theirs.shape[1]:
            raise ExpandError(
                f'Distiller: the student gives {ours.shape[1]} scores per position and the teacher {theirs.shape[1]}. '
                'They need the same classes and anchors'
            )
        ours, theirs = (F.log_softmax(logits.flatten(2) / temperature, dim=2) for logits in (ours, theirs))
        return F.kl_div(ours, theirs, reduction='none', log_target=True).sum(dim=2).mean()


class SoftLabel(_Scores):
    paths = ('decode_head.conv_seg',)
    needs = 'a segmentor with one per-pixel decode head'

    def teach(self, teacher: Any, inputs: Tensor) -> Any:
        return teacher.decode_head(teacher.extract_feat(inputs))


class Logit(_Scores):
    paths = ('bbox_head',)
    needs = 'a dense detector'

    def maps(self, output: Any) -> list[Tensor]:
        return super().maps(list(output[0]))

    def select(self, model: Any, maps: list[Tensor]) -> list[Tensor]:
        head = model.bbox_head
        if hasattr(head, 'num_attrib'):  # YOLOV3Head packs four box values before each anchor's scores.
            return [scores.unflatten(1, (-1, head.num_attrib))[:, :, 4:].flatten(1, 2) for scores in maps]
        return maps

    def teach(self, teacher: Any, inputs: Tensor) -> Any:
        return teacher.bbox_head(teacher.extract_feat(inputs))


LOSSES: dict[str, Loss] = {'feature': Feature(), 'soft_label': SoftLabel(), 'logit': Logit()}
