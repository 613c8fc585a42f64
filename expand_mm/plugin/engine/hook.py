"""The hook that every expanded run has."""

from __future__ import annotations

from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapperDict
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch.optim import Optimizer

from ...algebra.fitted.stepping import parameters_of
from ...algebra.model import FITTED, PAPER, expansions, nonlinear_layers
from ...support.errors import ExpandError
from ..checkpoint import training
from ..metrics.threshold import chosen_score_thr
from ..settings.keys import plain_config
from .decay import set_decay
from .merged_models import MERGED_NAME, write_merged


def bare_model(runner: Runner) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def optimizers_of(runner: Runner) -> dict[str, Any]:
    """The run's optimizers by name, once they are built. A single one is named ``''``."""
    wrappers = (
        runner.optim_wrapper if isinstance(runner.optim_wrapper, OptimWrapperDict) else {'': runner.optim_wrapper}
    )
    return {name: wrapper.optimizer for name, wrapper in wrappers.items() if hasattr(wrapper, 'optimizer')}


@HOOKS.register_module()
class ExpandHook(Hook):
    """Checks that the chains will train, sets their decay, completes each checkpoint, and writes the merged model.

    It adds itself to every run that needs it. List it in ``custom_hooks`` only to change its argument.

    Args:
        merge_at_end: Whether to merge the last and the best weights into the work directory.
    """

    # After EMAHook, which puts the averaged weights into the checkpoint's `state_dict`.
    priority = 'LOWEST'

    def __init__(self, merge_at_end: bool = True) -> None:
        self.merge_at_end = merge_at_end

    def before_train(self, runner: Runner) -> None:
        model = bare_model(runner)
        optimizers = [each for each in optimizers_of(runner).values() if isinstance(each, Optimizer)]
        held = {parameter for optimizer in optimizers for parameter in parameters_of(optimizer)}
        for method in (FITTED, PAPER):
            needed = [method.parameter(model.get_submodule(name)) for name in expansions(model, method)]
            if needed and held.isdisjoint(needed):
                raise ExpandError(
                    "no torch optimizer holds an expanded layer's weight, or under init='paper' and act_cfg its "
                    'factors. Build the optimizer from model.parameters()'
                )
        publishes = any(getattr(hook, 'published_keys', None) for hook in runner.hooks)
        if publishes and expansions(model, PAPER):
            raise ExpandError(
                f"published_keys would publish the factors of init='paper' or act_cfg. Instead, ship {MERGED_NAME}"
            )
        set_decay(runner, model)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        _complete(runner, checkpoint)

    @master_only
    def after_train(self, runner: Runner) -> None:
        if not self.merge_at_end:
            return
        if nonlinear_layers(bare_model(runner)):
            runner.logger.info('No merged model is written: with act_cfg, the chains equal no plain layers.')
            return
        write_merged(runner)


class PlainModelHook(Hook):
    """Ends a run with no expanded layer in the same file to ship. Its other checkpoints stay MMEngine's own."""

    priority = ExpandHook.priority

    def __init__(self) -> None:
        self.has_ended = False

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if self.has_ended:
            _complete(runner, checkpoint)

    @master_only
    def after_train(self, runner: Runner) -> None:
        self.has_ended = True
        write_merged(runner, best_is_plain=True)


def write_final_model(runner: Runner) -> None:
    """Make sure that the run, expanded or not, has a hook that writes its final model."""
    if not any(isinstance(hook, (ExpandHook, PlainModelHook)) for hook in runner.hooks):
        runner.register_hook(PlainModelHook())


def _complete(runner: Runner, checkpoint: dict[str, Any]) -> None:
    config = plain_config(runner.cfg) if isinstance(runner.cfg.get('model'), dict) else None
    training.complete(checkpoint, bare_model(runner), config, chosen_score_thr(runner.message_hub))
