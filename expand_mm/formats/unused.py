"""Why a file of a user's folder is not used. ``files.csv`` and the summary give these words."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Reason(enum.Enum):
    NO_LABEL = 'images with no label; one that shows nothing needs an empty one'
    NO_IMAGE = 'labels with no image'
    PARTNER_UNUSED = 'labels of images that are not used'
    FAULTY = 'faulty files, under --skip-faulty'
    PARTNER_FAULTY = 'files whose image or label is faulty'
    NOT_CHOSEN = 'files outside --images and --labels'
    OTHER_FORMAT = 'labels of another kind; --format and --labels choose'
    UNREAD_FORMAT = 'files that are named after an image, in a format that is not read'
    BY_PRODUCT = 'files in a folder of previews or results; --images takes them'
    AUGMENTED = 'files in a folder of augmented copies; --images takes them'
    NOT_LISTED = 'images that no split list names'
    DUPLICATE = 'images that are the same file as another, which is used'
    ACROSS_SPLITS = 'images that are the same file as one in another split'
    JOINS_SIDES = 'images that show nearly the same as one in another split'
    LIST_AGREES = 'other split lists, which hold out no image that trains'
    LIST_OVERRULED = 'split lists that the flags overrule'
    LIST_OF_OTHER_TASK = 'split lists of another VOC task'
    LIST_OF_NOTHING = 'split lists that name no labelled image'
    OTHER_CLASS_LIST = 'class lists that are not used; --class-list chooses'
    OTHER_PICTURE = 'pictures that the loader cannot read; save them as PNG or JPEG'
    OTHER = 'other files'


class Unused(NamedTuple):
    reason: Reason
    detail: str = ''

    def __str__(self) -> str:
        return f'{self.reason.value} ({self.detail})' if self.detail else self.reason.value
