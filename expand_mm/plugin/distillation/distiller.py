"""Training a student against a frozen teacher."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...algebra.compose import without_autocast
from ...support.errors import ExpandError
from ..models.plain import load_plain_model
from ..models.wrapper import build_expanded, hand_on
from .losses import LOSSES


@MODELS.register_module()
def Distiller(
    student: Any,
    teacher_config: str,
    teacher_checkpoint: str,
    loss: str | None = None,
    weight: float = 1.0,
    temperature: float = 2.0,
    data_preprocessor: Any = None,
) -> nn.Module:
    """Build ``student`` so that its losses include ``loss_distill``.

    The result is the student itself. The teacher is no submodule of it, so optimizers, EMA, DDP and
    checkpoints never see the teacher, and hooks and patterns written for the student keep working.

    Args:
        student: A segmentor's or detector's config, expanded or not.
        teacher_config: The teacher's config file.
        teacher_checkpoint: Its weights: a plain, merged or expanded file.
        loss: ``'feature'``, the default; ``'soft_label'`` for segmentors, or ``'logit'`` for dense detectors.
        weight: The length of the teacher's gradient, over that of the student's own losses.
        temperature: Softens both models' logits. The feature loss has no use for it.
        data_preprocessor: Handed on to a student config that has none.
    """
    if loss is not None and loss not in LOSSES:
        raise ExpandError(f'Distiller.loss must be one of {", ".join(LOSSES)}; got {loss!r}')
    if not isinstance(weight, (int, float)) or not weight >= 0:
        raise ExpandError(f'Distiller.weight must be a number from 0; got {weight!r}')
    if not isinstance(temperature, (int, float)) or not temperature > 0:
        raise ExpandError(f'Distiller.temperature must be a positive number; got {temperature!r}')
    model, _ = build_expanded(hand_on(student, data_preprocessor), {})
    if not Path(teacher_config).is_file():
        raise ExpandError(f'Distiller.teacher_config: {teacher_config} is not a file')
    teacher = load_plain_model(Config.fromfile(teacher_config), Path(teacher_checkpoint).expanduser())
    teacher.requires_grad_(False).eval()
    _check_same_inputs(model, teacher)
    _Lesson(teacher, loss or 'feature', weight, temperature).attach(model)
    return model


def is_distilled(module: nn.Module) -> bool:
    return teacher_of(module) is not None


def teacher_of(student: nn.Module) -> nn.Module | None:
    """The frozen teacher of a model that ``Distiller`` built."""
    return next((hook.teacher for hook in student._forward_hooks.values() if isinstance(hook, _Lesson)), None)


def _check_same_inputs(student: Any, teacher: Any) -> None:
    """The teacher gets the student's batch, so it must expect the same normalisation."""
    for name in ('mean', 'std', 'channel_conversion', '_channel_conversion'):
        ours, theirs = (torch.as_tensor(getattr(model.data_preprocessor, name, 0)) for model in (student, teacher))
        if ours.shape != theirs.shape or not torch.allclose(ours.float(), theirs.float()):
            raise ExpandError(
                f"Distiller: the student's and the teacher's data_preprocessor differ in {name.strip('_')}"
            )


class _Lesson:
    """Forward hooks that record the student's outputs in a loss pass, and steer the gradients that reach them.

    A model's own loss may be a mean over pixels or a sum over anchors, so no fixed factor on a second loss suits all.
    """

    def __init__(self, teacher: nn.Module, loss: str, weight: float, temperature: float) -> None:
        self.teacher = teacher
        self.loss = LOSSES[loss]
        self.weight = weight
        self.temperature = temperature
        self.outputs: list[Any] | None = None

    def attach(self, student: nn.Module) -> None:
        self.loss.tap(self.teacher)  # refuses a teacher of another kind
        self.loss.tap(student).register_forward_hook(self._record)
        student.register_forward_pre_hook(self._begin)
        student.register_forward_hook(self, with_kwargs=True)

    def _begin(self, *_: Any) -> None:
        self.outputs = []

    def _record(self, module: nn.Module, args: Any, output: Any) -> None:
        if self.outputs is not None:
            self.outputs.append(output)

    def __call__(self, student: nn.Module, args: Any, kwargs: dict[str, Any], losses: Any) -> Any:
        outputs = self.outputs
        self.outputs = None
        call = {**dict(zip(('inputs', 'data_samples', 'mode'), args)), **kwargs}
        if call.get('mode') != 'loss' or not outputs:
            return losses
        inputs: Tensor = call['inputs']
        if next(self.teacher.parameters()).device != inputs.device:
            self.teacher.to(inputs.device)
        with torch.no_grad():
            targets = self.loss.select(self.teacher, self.loss.maps(self.loss.teach(self.teacher, inputs)))
        maps = self.loss.maps(outputs[-1])
        copies = [each.detach().float().requires_grad_(each.requires_grad) for each in maps]
        with without_autocast(inputs.device):
            loss = self.loss.compare(self.loss.select(student, copies), targets, self.temperature)
            if loss.requires_grad:
                loss.backward()
        for each, copy in zip(maps, copies):
            if copy.grad is not None:
                each.register_hook(functools.partial(steer, pull=copy.grad, weight=self.weight))
        return {**losses, 'loss_distill': loss.detach()}

    def __deepcopy__(self, memo: dict[int, Any]) -> _Lesson:
        return self  # EMA's copy of the student needs no copy of the teacher.


def steer(own: Tensor, pull: Tensor, weight: float) -> Tensor:
    """Turn a gradient towards the teacher's, counted as ``weight`` times as long, and keep its length."""
    length = own.float().norm()
    mixed = own + pull * (weight * length / pull.norm()).nan_to_num(0, 0)
    return (mixed * (length / mixed.norm()).nan_to_num(1, 1)).to(own.dtype)
