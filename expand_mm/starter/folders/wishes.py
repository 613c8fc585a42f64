"""What the user has said of a folder. The rest is found out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...formats.folder import Selection
from .earlier import EarlierSplit


@dataclass(frozen=True)
class Wishes:
    selection: Selection = field(default_factory=Selection)
    skip_faulty: bool = False
    format: str | None = None
    task: str | None = None
    classes: Sequence[str] | None = None
    class_list: str | None = None
    ignore: Sequence[str] = ()  # mask values, or else the names of classes
    keep_untrained: bool = False
    learn_crowds: bool = False
    mask_values: str | None = None
    split_places: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each split's folders and lists
    draw_split: bool = False
    seed: int = 0
    known_classes: Sequence[str] = ()  # an earlier model's, which keep their labels
    known_split: EarlierSplit | None = None  # that model's, whose training images are never held out
