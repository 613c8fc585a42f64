"""Pictures of a test's predictions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...data.loading import read_for_display
from ...images.pixels import Window
from ...support.errors import ExpandError


class Pictures(Hook):
    """Draws every image into exactly ``folder``. The stock hooks add subfolders, and mmseg's skips most images."""

    def __init__(self, folder: Path | None, show: bool, wait_time: float, window: Window | None) -> None:
        self.window = window
        self.folder = folder
        self.options = {'show': show, 'wait_time': wait_time}
        self.names: set[str] = set()

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence[Any] = ()
    ) -> None:
        for sample in outputs:
            source = Path(sample.img_path)
            target = None
            name = source.name if source.name not in self.names else f'{len(self.names)}_{source.name}'
            self.names.add(name)
            if self.folder is not None:
                if self.folder.resolve() == source.parent.resolve():
                    raise ExpandError(f'--show-dir {self.folder} holds the images, which their pictures would replace')
                target = str(self.folder / name)
            image = read_for_display(sample.img_path, self.window)
            runner.visualizer.add_datasample(name, image, data_sample=sample, out_file=target, **self.options)
