"""All that ``init`` understands of a folder: read, validate, name the classes, split, and account for every file."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...data.depth import spoilt_at_8_bits, window_over
from ...data.findings import Faults
from ...data.image_facts import ImageFacts
from ...data.record import Sample
from ...data.validation import summarise, validate_images
from ...formats.folder import Folder
from ...formats.known import FORMATS, Found, find_labels
from ...images.pixels import Window
from ...support.errors import ExpandError, advice
from .accounting import Account, account_for
from .collecting import collect
from .earlier import EarlierSplit, trained_on
from .labelling import Labels, MaskSink, label_masks, label_objects
from .learnable import require_learnable
from .own_split import own_sides
from .splitting import SPLITS, Candidate, divide
from .wishes import Wishes


@dataclass(frozen=True)
class Understood:
    folder: Folder
    format: str
    task: str
    labels: Labels
    splits: dict[str, list[Sample]]
    drawn: list[str]
    summaries: list[str]
    facts: dict[Path, ImageFacts]  # of the images in the splits
    window: Window | None  # for deep images
    account: Account


def understand(root: Path, wishes: Wishes, earlier: EarlierSplit, keep_mask: MaskSink) -> Understood:
    """Under ``--skip-faulty``, the folder is read again without its faulty files, until none is left."""
    selection = wishes.selection
    while True:
        folder = Folder(root, selection)
        found = find_labels(folder, wishes.format, wishes.task)
        try:
            return _understand(folder, found, wishes, earlier, keep_mask)
        except Faults as faults:
            if not _can_do_without(faults.culprits, folder, found):
                raise
            if not wishes.skip_faulty:
                way_on = f'Or pass {advice("--skip-faulty")} to go on without these images.'
                raise ExpandError(f'{faults} {way_on}') from None
            selection = dataclasses.replace(selection, faulty={**selection.faulty, **faults.culprits})


def _can_do_without(culprits: Mapping[Path, str], folder: Folder, found: Found) -> bool:
    """Only images and their labels can go, and some must stay. Without a list, classes or splits would be wrong."""
    labels = set(found.files)
    images = set(folder.images)
    if not culprits or not culprits.keys() <= labels | images:
        return False
    return bool(labels - culprits.keys()) and bool(images - culprits.keys())


def _understand(folder: Folder, found: Found, wishes: Wishes, earlier: EarlierSplit, keep_mask: MaskSink) -> Understood:
    findings = folder.findings
    kind = FORMATS[found.format]
    task = wishes.task or kind.tasks[0]
    every_sample = collect(folder, kind, found.files)
    samples = list({sample.image: sample for sample in every_sample}.values())
    facts = validate_images(samples, findings)
    _refuse_mixed_depths(facts, folder)
    findings.raise_faults()

    if kind.holds_masks:
        labels = label_masks(samples, folder, wishes, keep_mask)
    else:
        labels = label_objects(samples, folder, wishes, kind, keep_mask if task == 'masks' else None)

    own = own_sides(every_sample, facts, folder, found, labels.classes, wishes)
    earlier_sides = earlier.sides(facts, folder)
    for image in sorted(trained_on(wishes.known_split, facts, folder)) if wishes.known_split else ():
        if own.get(image, set()) - {'train'}:
            findings.note(image, 'held-out images that the earlier model has trained on go to train')
            own[image] = {'train'}
        earlier_sides[image] = 'train'
    candidates = [_candidate(sample, labels, own, earlier_sides) for sample in samples]
    split = divide(candidates, facts, wishes.seed, folder)
    splits = {name: [sample for sample in samples if split.sides.get(sample.image) == name] for name in SPLITS}
    splits = {name: part for name, part in splits.items() if part}
    has_own_split = any(own.get(sample.image) != {'train'} for sample in samples)
    require_learnable(samples, splits, labels, task, has_own_split, wishes)

    summaries = [
        summarise(name, part, labels.total(part), labels.classes, task == 'masks', findings)
        for name, part in splits.items()
    ]
    findings.raise_faults()
    facts = {image: facts[image] for image in facts if image in split.sides}
    window = None
    if all(image.is_deep for image in facts.values()):
        window = window_over([facts[sample.image] for sample in splits['train']])
    account = account_for(folder, every_sample, split.sides)
    return Understood(folder, found.format, task, labels, splits, split.drawn, summaries, facts, window, account)


def _candidate(sample: Sample, labels: Labels, own: Mapping[Path, set[str]], earlier: Mapping[Path, str]) -> Candidate:
    shown = labels.shown_by[sample.image]
    content: Sequence[Hashable] = [*shown.items(), *sample.shapes]
    return Candidate(
        sample.image, list(shown), frozenset(content), own.get(sample.image, ()), earlier.get(sample.image)
    )


def _refuse_mixed_depths(facts: Mapping[Path, ImageFacts], folder: Folder) -> None:
    """One window must serve all images. 16 bits over their whole range can stand beside 8."""
    depths = collections.Counter(image.depth for image in facts.values())
    if len(depths) > 1 and spoilt_at_8_bits(facts):
        usual = depths.most_common(1)[0][0]
        for path, image in facts.items():
            if image.depth != usual:
                folder.findings.fault(path, f'an image is {image.depth}, and most are {usual}', 'Save all alike')
