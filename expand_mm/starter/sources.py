"""Stock datasets' settings for the samples that were found, and the list files that they read."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .layouts import IMAGE_MARK, Folder, Sample

Sources = list[tuple[dict[str, Any], str]]  # each data set's settings, and the text of its `ann_file`


def listed_sources(samples: Sequence[Sample], root: Path, kind: str) -> Sources:
    """One data set for each pair of an image folder and a label folder. Subfolders that both share are names."""
    groups = collections.defaultdict(list)
    for sample in samples:
        images, labels = (list(path.relative_to(root).parent.parts) for path in (sample.image, sample.label))
        stems = sample.image.stem, sample.label.stem
        stem = stems[0] if stems[1].lower().startswith(stems[0].lower()) else IMAGE_MARK.sub('', stems[0])
        name = [stem]
        while images and labels and images[-1] == labels[-1]:
            name.insert(0, images.pop())
            labels.pop()
        groups['/'.join(images), '/'.join(labels), stems[0][len(stem) :], stems[1][len(stem) :]].append((name, sample))
    sources = []
    settings: dict[str, Any]
    for (images_in, labels_in, image_mark, label_mark), members in groups.items():
        if kind == 'voc':
            settings = {'img_subdir': images_in, 'ann_subdir': labels_in}
        else:
            settings = {
                'data_prefix': {'img_path': images_in, 'seg_map_path': labels_in},
                'img_suffix': image_mark + _commonest(sample.image.suffix for _, sample in members),
                'seg_map_suffix': label_mark + _commonest(sample.label.suffix for _, sample in members),
            }
        sources.append((settings, ''.join('/'.join(name) + '\n' for name, _ in members)))
    return sources


def coco_source(samples: Sequence[Sample], folder: Folder, labels: dict[str, int]) -> Sources:
    """A split's boxes in one file, with paths from the root, and categories numbered as the classes are."""
    boxes_of = collections.defaultdict(list)
    for path, content in folder.contents.items():
        names = {category['id']: category['name'] for category in content['categories']}
        for box in content['annotations']:
            if (name := names[box['category_id']]) in labels:
                kept = {key: box[key] for key in ('bbox', 'area', 'iscrowd', 'ignore') if key in box}
                boxes_of[path, box['image_id']].append({**kept, 'category_id': labels[name] + 1})
    images, boxes = [], []
    for number, sample in enumerate(samples, 1):
        assert sample.entry is not None
        size = {side: sample.entry[side] for side in ('width', 'height')}
        images.append({'id': number, 'file_name': sample.image.relative_to(folder.root).as_posix(), **size})
        boxes += [{**box, 'image_id': number} for box in boxes_of[sample.label, sample.entry['id']]]
    categories = {label: name for name, label in reversed(labels.items())}
    content = {
        'info': {},
        'images': images,
        'annotations': [{**box, 'id': number} for number, box in enumerate(boxes, 1)],
        'categories': [{'id': label + 1, 'name': categories[label]} for label in sorted(categories)],
    }
    return [({}, json.dumps(content))]


def _commonest(values: Iterable[str]) -> str:
    return collections.Counter(values).most_common(1)[0][0]
