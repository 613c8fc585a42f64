"""The files in a user's folder: which are images and which labels, and why any is not used."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..data.findings import At, Findings
from ..data.image_facts import digest_of
from ..data.manifest import name_in
from ..data.paths import IMAGE_ENDINGS, walk
from ..support.errors import ExpandError, advice
from . import mask_files, words
from .pairing import Label, Pairing
from .patterns import Choice, Name, choose
from .unused import Reason, Unused

PICTURE_ENDINGS = (*IMAGE_ENDINGS, '.gif')


@dataclass(frozen=True)
class Selection:
    """Which files the user wants read."""

    images: Sequence[str] = ()  # files, folders or glob patterns
    labels: Sequence[str] = ()
    faulty: Mapping[Path, str] = field(default_factory=dict)  # files to leave out, each with its fault


class Folder:
    def __init__(self, root: Path, selection: Selection | None = None) -> None:
        if not root.is_dir():
            raise ExpandError(f'{root} is not a folder')
        self.root = root
        self.selection = selection or Selection()
        self.findings = Findings(root)
        self.all_files = walk(root)
        self.unused: dict[Path, Unused] = {}
        # The lists of classes and of splits that count, each with the splits that it speaks of, or none for all.
        self.consulted: dict[Path, Sequence[str]] = {}
        # The classes as each label file declares them, in its order.
        self.declared: dict[Path, list[str]] = {}
        self._example = ''

        self._chosen_images = choose('--images', self.selection.images, root, self.all_files)
        self._chosen_labels = choose('--labels', self.selection.labels, root, self.all_files)
        self.files = [path for path in self.all_files if self._is_in_view(path)]
        self._part_overlap()
        self.label_files = self._among(self._chosen_labels, self.files)
        pictures = [path for path in self.files if path.suffix.lower() in PICTURE_ENDINGS]
        masks = self._masks_among(pictures)
        self.masks = [path for path in self.label_files if path in masks]
        images = [path for path in pictures if path not in masks and path.suffix.lower() in IMAGE_ENDINGS]
        self.images = self._among(self._chosen_images, images)
        self._pairing = Pairing(root, self.images)
        self._explain_unchosen(masks, images)

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def folders(self, path: Path) -> tuple[str, ...]:
        return self.parts(path)[:-1]

    def name(self, path: Path) -> str:
        return name_in(self.root, path)

    def leave_out(self, path: Path, reason: Reason, detail: str = '') -> None:
        """The first reason stands."""
        self.unused.setdefault(path, Unused(reason, detail))

    def labels_ending(self, *endings: str) -> list[Path]:
        return [path for path in self.label_files if path.suffix.lower() in endings]

    def has_image_for(self, label: Path) -> bool:
        return self._pairing.has_stem(label.stem) or (
            bool(self._chosen_images.names) and label in self._chosen_labels.names
        )

    def is_named_after_image(self, path: Path) -> bool:
        """Also under a mark, as ``1_annotation.yaml`` is."""
        return bool(self._pairing.namesakes(path.name))

    def images_of(self, labels: Sequence[Label]) -> dict[Label, list[Path]]:
        """Each label's image, and any identical copies of that. Labels with none are counted, and are not in it."""
        images_named, labels_named = self._chosen_images, self._chosen_labels
        pairings = (
            self._paired_by_name(labels, labels_named.names, images_named.names),
            self._paired_by_name(labels, labels_named.varying_names(), images_named.varying_names()),
            self._pairing.images_of(labels),
        )
        found = max(pairings, key=lambda pairing: sum(map(bool, pairing.values())))
        paired = {}
        for label in labels:
            images = found.get(label)
            if not images:
                self.note_no_image(label)
            elif images[1:] and len({digest_of(image.read_bytes()) for image in images}) > 1:
                self._refuse_several(label, images)
            else:
                paired[label] = images
        return paired

    def note_no_image(self, label: Label) -> None:
        self.leave_out(label.file, Reason.NO_IMAGE)  # It counts only if no other entry of the file is used.
        if label.subset:
            self.findings.note(At(label.file, str(label.stated)), 'entries with no image are left out')

    def _refuse_several(self, label: Label, images: Sequence[Path]) -> None:
        first, second = images[:2]
        pattern = f'**/*{first.suffix}' if first.parent == second.parent else '/'.join(self.folders(first)) or '*.*'
        self._example = self._example or advice('--images', pattern)  # One serves for all such labels.
        place = At(label.file, f'{self.name(first)} and {self.name(second)}', None if label.stated is None else first)
        self.findings.fault(place, 'a label fits several images', f'Name the images, as with {self._example}')

    def _paired_by_name(
        self, labels: Iterable[Label], label_names: Mapping[Path, Name], image_names: Mapping[Path, Name]
    ) -> dict[Label, list[Path]]:
        """Where the wildcards of ``--images`` and of ``--labels`` have matched the same text."""
        named = [label for label in labels if label.file in label_names and not label.subset]
        by_name = collections.defaultdict(list)
        for image in self.images if named else ():
            by_name[image_names.get(image)].append(image)
        return {label: by_name[label_names[label.file]] for label in named}

    def _is_in_view(self, path: Path) -> bool:
        if path in self.selection.faulty:
            self.leave_out(path, Reason.FAULTY, self.selection.faulty[path])
            return False
        is_chosen = path in self._chosen_images.files or path in self._chosen_labels.files
        if not is_chosen and any(map(words.BY_PRODUCT.fullmatch, self.folders(path))):
            self.leave_out(path, Reason.BY_PRODUCT)
            return False
        return True

    def _part_overlap(self) -> None:
        """Of ``*.png`` and ``*_mask.png``, the narrower takes the pictures that fit both."""
        images = self._chosen_images.files
        labels = self._chosen_labels.files
        both = {path for path in images & labels if path.suffix.lower() in PICTURE_ENDINGS}
        wider = labels if len(labels) > len(images) else images
        if images != labels:
            wider -= both

    @staticmethod
    def _among(choice: Choice, paths: list[Path]) -> list[Path]:
        return [path for path in paths if path in choice.files] if choice.files else paths

    def _masks_among(self, pictures: list[Path]) -> set[Path]:
        images = self._chosen_images
        labels = self._chosen_labels
        chosen = labels.files.intersection(pictures)
        if chosen and (not labels.has_folder or (images.files and images.files != labels.files)):
            return chosen
        found = self._masks_by_signs(pictures)
        if images.files and not images.has_folder:
            found -= images.files
        holds_no_other_labels = all(words.CLASS_LIST.fullmatch(path.name) for path in labels.files - chosen)
        if chosen and found.isdisjoint(chosen) and holds_no_other_labels:
            return found | chosen
        return found

    def _masks_by_signs(self, pictures: list[Path]) -> set[Path]:
        called = {path for path in pictures if mask_files.is_called_mask(path, self.folders(path))}
        others = Pairing(self.root, (path for path in pictures if path not in called))
        if any(others.namesakes(mask.name) for mask in called):  # Such names can mislead: `with_mask/1.jpg`.
            return called
        return mask_files.beside_their_images(pictures)

    def _explain_unchosen(self, masks: set[Path], images: list[Path]) -> None:
        for path in {*masks, *images}.difference(self.masks, self.images):
            self.leave_out(path, Reason.NOT_CHOSEN)
        for path in set(self.files).difference(self.label_files):
            if path.suffix.lower() not in PICTURE_ENDINGS and self.is_named_after_image(path):
                self.leave_out(path, Reason.NOT_CHOSEN)
