"""What the names of folders and files say: which split they hold, and whether they hold images or masks."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

SPLIT_WORDS = {
    **dict.fromkeys(['train', 'training', 'trainval'], 'train'),
    **dict.fromkeys(['val', 'valid', 'validation', 'validate', 'eval', 'evaluation', 'dev'], 'val'),
    **dict.fromkeys(['test', 'tests', 'testing', 'holdout', 'heldout', 'unseen'], 'test'),
}
# Words that say what kind of file a folder holds, and nothing about which part of the data.
_KIND = (
    'data|dataset|set|split|list|files?|images?|imgs?|photos?|pictures?|frames?|jpe?g|jpegimages|png|rgb|dir|'
    'labels?|masks?|annot|annotations?|anns?|gts?|ground|truth|groundtruth|seg|segmentation|instances|'
    'xmls?|json|txt|coco|voc|yolo|obj'
)
_KINDS = re.compile(f'(?:{_KIND})*')
_SPLIT = re.compile(f'(?:{_KIND})*?({"|".join(sorted(SPLIT_WORDS, key=len, reverse=True))})(?:{_KIND})*')

MASK_FOLDER = re.compile(
    r'mask|label|annot|manual|^ann(s|_dir)?$|^gts?$|_gts?$|^gtfine$|ground.?truth|^segmentation(class|object)|'
    r'^seg(s|_?maps?|mentations?)?$'
)
IMAGE_FOLDER = re.compile('image|img|photo|labell?ed|annotated')
_MASK_WORD = r'masks?|labels?|gt|seg|segmentation|annot|annotation|manual\d?'
MASK_MARK = re.compile(rf'(_gtFine_label(Train)?Ids|[_.-]({_MASK_WORD})|_L)$|^(mask|label|gt)[_-]', re.IGNORECASE)
IMAGE_MARK = re.compile(r'(_leftImg8bit|[_.-](images?|img|sat|training|test))$|^(image|img)[_-]', re.IGNORECASE)
CLASS_LIST = re.compile(
    r'_?(class(es|_names|_dict)|label(s|_names|_?map|_colors)|predefined_classes)\.(txt|csv)|.*\.names', re.IGNORECASE
)
# What tools write beside the data: pictures of the labels, and results.
BY_PRODUCT = re.compile(r'.*visuali[sz]ations?|viz|previews?|overlays?|work_dirs', re.IGNORECASE)
AUGMENTED = re.compile(r'aug|augmented|augmentations?', re.IGNORECASE)
# How tools name a changed copy of an image. Roboflow's `NAME_jpg.rf.HASH` is the commonest.
_CHANGE = r'aug(mented)?|copy|[hv]?flip(ped)?|mirror(ed)?|rot(ated?)?|blur(red)?|noise|noisy|bright(ness)?|crop'
COPY_MARK = re.compile(rf'(_[a-z]{{3,4}})?\.rf\.[0-9a-z]+$|[ _-]+({_CHANGE})([ _(-]*\d+\)?)*$|^aug(mented)?_', re.I)


class SplitName(NamedTuple):
    split: str
    rest: tuple[str, ...]  # the other words, such as 'cars' in 'cars_train'. With none, the name is a split's alone


@functools.lru_cache(maxsize=2**16)
def words_in(name: str) -> tuple[str, ...]:
    """The runs of letters, in lower case. A capital starts a new one."""
    spaced = re.sub(r'(?<=[a-z])(?=[A-Z])', ' ', name).lower()
    joined = re.sub(r'\b(hold|held|train)[ _-](out|val)\b', r'\1\2', spaced.replace('_', ' '))
    return tuple(re.findall(r'[^\W\d_]+', joined))


def is_kind(name: str) -> bool:
    """Whether a name says only what kind of file is there, as ``JPEGImages`` does."""
    return not any(map(str.isdigit, name)) and all(_KINDS.fullmatch(word) for word in words_in(name))


@functools.lru_cache(maxsize=2**16)
def split_named(name: str) -> SplitName | None:
    """The split that one part of a path names. If it names two, the last counts."""
    split = None
    rest = []
    for word in words_in(name):
        if match := _SPLIT.fullmatch(word):
            split = SPLIT_WORDS[match[1]]
        elif not _KINDS.fullmatch(word):
            rest.append(word)
    return None if split is None else SplitName(split, tuple(rest))


def splits_meant(name: str) -> tuple[str, ...]:
    """As `split_named`, but ``trainval`` is both."""
    named = split_named(name)
    if named is None:
        return ()
    return ('train', 'val') if 'trainval' in words_in(name) else (named.split,)


def original_name(stem: str) -> str:
    """The name of the image that this one may be a changed copy of, or else its own."""
    while (shorter := COPY_MARK.sub('', stem)) not in (stem, ''):
        stem = shorter
    return stem
