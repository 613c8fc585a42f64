"""Refusing a split on which a class of the folder could not be learned, or nothing be validated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...data.record import Sample
from ...support.errors import ExpandError, advice
from .labelling import Labels
from .wishes import Wishes

NAMED = 5


def require_learnable(
    samples: Sequence[Sample],
    splits: Mapping[str, Sequence[Sample]],
    labels: Labels,
    task: str,
    has_own_split: bool,
    wishes: Wishes,
) -> None:
    """A class that only a list names, and no label has, loses nothing. It keeps its number."""
    trained = labels.total(splits['train'])
    labelled = {*labels.total(samples), *(shape.name for sample in samples for shape in sample.shapes)}
    lacking = [name for name in labels.classes if name in labelled and not trained[name]]
    can_train = len(trained) >= (2 if task == 'masks' else 1)
    pooling = [_pooling(wishes)] if has_own_split else []
    if lacking and not (wishes.keep_untrained and can_train):
        passed_over = {shape.name for sample in splits['train'] for shape in sample.shapes if not shape.counts}
        crowds = [name for name in lacking if name in passed_over] if task == 'boxes' else []
        options = [f'{advice("--learn-crowds")} to learn those too'] if crowds else []
        if can_train:
            options.append(f'{advice("--keep-untrained")} to keep it all the same')
            options.append(f'{advice("--ignore", *wishes.ignore, *_as_ignored(lacking, labels))} to leave it out')
        cause = (
            'its training objects are all marked as crowds or as difficult' if crowds else 'no training image shows it'
        )
        named = crowds or lacking
        names = ', '.join(map(repr, named[:NAMED])) + (', ...' if named[NAMED:] else '')
        raise _refusal(f'the class {names} would have nothing to train on: {cause}', [*options, *pooling])
    if task == 'boxes' and not labels.total(splits['val']):
        raise _refusal('val has no boxes of any class, so nothing could be scored', pooling)


def _refusal(cause: str, options: Sequence[str]) -> ExpandError:
    return ExpandError(f'{cause}. Pass {", or ".join(options)}' if options else f'{cause}. Label more images')


def _pooling(wishes: Wishes) -> str:
    instead = ' in place of --train, --val and --test' if any(wishes.split_places.values()) else ''
    return f'{advice("--draw-split")}{instead} to pool all images'


def _as_ignored(names: Sequence[str], labels: Labels) -> list[str]:
    """The classes as ``--ignore`` takes them: by their values, if the folder has masks."""
    if not labels.values:
        return list(names)
    own = {labels.classes.index(name) for name in names}
    return [str(value).strip('()').replace(' ', '') for value, label in labels.values.items() if label in own]
