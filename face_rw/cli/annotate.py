"""Writes the pictures and videos of ``--annotate`` and ``--labels``."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from face_rw.core.face import label_image
from face_rw.io.inputs import PICTURES, VIDEOS, kind_of
from face_rw.io.pictures import write_picture
from face_rw.io.results import Result
from face_rw.io.video import writing_video


def _is_file(target: Path) -> bool:
    return target.suffix.lower() in PICTURES | VIDEOS and not target.is_dir()


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what is the same for every name of a file: through links, and where letter case does not count."""
    if not os.path.exists(path):
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


class Drawings:
    """Names the files that a run draws, so that none meets another or an input.

    Attributes
    ----------
    inputs : list of Path
        Those that were found, less what an earlier run drew of them.
    """

    def __init__(self, given: list[Path], found: list[Path], annotate: Path | None, labels: Path | None) -> None:
        self._annotate = annotate
        self._labels = labels
        folders = [path for path in given if path.is_dir() and not kind_of(path)]
        self._root = os.path.commonpath(
            [os.path.abspath(path if path in folders else os.path.abspath(path) + '/..') for path in given]
        )
        targets = [target for target in (annotate, labels) if target and not _is_file(target)]
        if labels and _is_file(labels):
            raise ValueError(f'--labels needs a folder, unlike {labels}')
        if any(_identity(target) == _identity(folder) for target in targets for folder in folders):
            raise ValueError('for a folder of inputs, --annotate and --labels need another folder')
        names = set(map(self._name, found)) if targets else set()
        self.inputs = [path for path in found if not any(_is_drawn(path, target, names) for target in targets)]
        self._kept = set(map(_identity, self.inputs)) - {None} if annotate or labels else set()
        if annotate and _is_file(annotate):
            if len(self.inputs) > 1:
                raise ValueError('for several inputs, --annotate needs a folder')
            self._checked(annotate)
            endings, usual = (VIDEOS, 'mp4') if kind_of(self.inputs[0]) in ('video', 'bag') else (PICTURES, 'png')
            if annotate.suffix.lower() not in endings:
                raise ValueError(f'--annotate needs a folder or a name such as out.{usual} for this input')

    def _name(self, source: Path) -> str:
        # The input's own ending stays in the name, so that a.jpg and a.png do not meet.
        return os.path.relpath(source, self._root)

    def _checked(self, path: Path) -> Path:
        if _identity(path) in self._kept:
            raise ValueError(f'--annotate or --labels would write over the input {path}')
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _annotated(self, source: Path, result: Result, first: bool, target: Path) -> Path:
        topic = result.topic.replace('/', '_')
        if _is_file(target):
            return self._checked(target if first else target.with_stem(target.stem + topic))
        still = '.jpg' if source.suffix.lower() in ('.jpg', '.jpeg') else '.png'
        return self._checked(target / f'{self._name(source)}{topic}{still if result.stamp is None else ".mp4"}')

    def _write_labels(self, source: Path, result: Result, folder: Path) -> None:
        if result.image_size:
            frame = '.labels' if result.stamp is None else f'{result.topic.replace("/", "_")}.labels/{result.frame:06}'
            labels = label_image([found.placed.face for found in result.faces], result.image_size)
            write_picture(self._checked(folder / f'{self._name(source)}{frame}.png'), labels)

    @contextmanager
    def of(self, source: Path) -> Iterator[Callable[[Result], None]]:
        """Give a function that draws each frame of an input. Its videos take their names when the block ends well."""
        videos: dict[str, Callable[[np.ndarray], None]] = {}

        def draw(result: Result) -> None:
            if self._labels:
                self._write_labels(source, result, self._labels)
            if self._annotate is None:
                return
            canvas = result.draw()
            if result.stamp is None:
                write_picture(self._annotated(source, result, True, self._annotate), canvas)
                return
            if result.topic not in videos:
                path = self._annotated(source, result, not videos, self._annotate)
                size = len(canvas), round(canvas.shape[1] * result.pixel_aspect)
                videos[result.topic] = stack.enter_context(writing_video(path, result.rate, size))
            videos[result.topic](canvas)

        with ExitStack() as stack:
            yield draw


def _is_drawn(path: Path, target: Path, names: set[str]) -> bool:
    """Return whether a file lies in the target folder under a name that starts with an input's."""
    own = os.path.relpath(path, target)
    return not own.startswith('..') and any(own[:end] in names for end, letter in enumerate(own) if letter in '._')
