"""Writes the pictures, videos and meshes of ``--annotate``, ``--labels`` and ``--mesh``."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from face_rw.core.face import label_image
from face_rw.io.inputs import PICTURES, VIDEOS, kind_of
from face_rw.io.mesh_files import MESH_ENDINGS, write_mesh
from face_rw.io.pictures import write_picture
from face_rw.io.results import Result
from face_rw.io.video import writing_video

# What stands before the ending of a drawing that has its input's ending.
_ANNOTATED = '.annotated'


def _is_file(target: Path) -> bool:
    return target.suffix.lower() in PICTURES | VIDEOS | MESH_ENDINGS and not target.is_dir()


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

    def __init__(self, options: Namespace, found: list[Path]) -> None:
        self._annotate: Path | None = options.annotate
        self._labels: Path | None = options.labels
        self._mesh: Path | None = options.mesh
        self._mesh_format: str = options.mesh_format
        targets = [target for target in (self._annotate, self._labels, self._mesh) if target]
        folders = [path for path in options.inputs if path.is_dir() and not kind_of(path)]
        self._root = os.path.commonpath(
            [os.path.abspath(path if path in folders else os.path.abspath(path) + '/..') for path in options.inputs]
        )
        into = [target for target in targets if not _is_file(target)]
        if self._labels and _is_file(self._labels):
            raise ValueError(f'--labels needs a folder, unlike {self._labels}')
        if any(_identity(target) == _identity(folder) for target in into for folder in folders):
            raise ValueError('for a folder of inputs, --annotate, --labels and --mesh need another folder')
        names = set(map(self._name, found)) if into else set()
        self.inputs = [path for path in found if not any(_is_drawn(path, target, names) for target in into)]
        self._kept = set(map(_identity, self.inputs)) - {None} if targets else set()
        moves = kind_of(self.inputs[0]) in ('video', 'bag')
        self._check_file('--annotate', self._annotate, *((VIDEOS, 'out.mp4') if moves else (PICTURES, 'out.png')))
        self._check_file('--mesh', self._mesh, *((set(), '') if moves else (MESH_ENDINGS, 'face.ply')))

    def _check_file(self, option: str, target: Path | None, endings: Set[str], example: str) -> None:
        """Refuse a target that is one file, unless there is one input and the file's ending suits it."""
        if not (target and _is_file(target)):
            return
        if len(self.inputs) > 1:
            raise ValueError(f'for several inputs, {option} needs a folder')
        if target.suffix.lower() not in endings:
            or_file = f' or a name such as {example}' if example else ''
            raise ValueError(f'{option} needs a folder{or_file} for this input')
        self._checked(target)

    def _name(self, source: Path) -> str:
        # The input's own ending stays in the name, so that a.jpg and a.png do not meet.
        return os.path.relpath(source, self._root)

    def _checked(self, path: Path) -> Path:
        if _identity(path) in self._kept:
            raise ValueError(f'--annotate, --labels or --mesh would write over the input {path}')
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _annotated(self, source: Path, result: Result, first: bool, target: Path) -> Path:
        topic = result.topic.replace('/', '_')
        if _is_file(target):
            return self._checked(target if first else target.with_stem(target.stem + topic))
        still = '.jpg' if source.suffix.lower() in ('.jpg', '.jpeg') else '.png'
        ending = still if result.stamp is None else '.mp4'
        path = target / f'{self._name(source)}{topic}'
        if path.suffix.lower() == ending:
            return self._checked(path.with_stem(path.stem + _ANNOTATED))
        return self._checked(path.with_name(path.name + ending))

    def _write_labels(self, source: Path, result: Result, folder: Path) -> None:
        if result.image_size:
            frame = '.labels' if result.stamp is None else f'{result.topic.replace("/", "_")}.labels/{result.frame:06}'
            labels = label_image([found.placed.face for found in result.faces], result.image_size)
            write_picture(self._checked(folder / f'{self._name(source)}{frame}.png'), labels)

    def _write_meshes(self, source: Path, result: Result, target: Path) -> None:
        meshes = {person.id: person.mesh for person in result.people if person.mesh}
        frame = '.face' if result.stamp is None else f'{result.topic.replace("/", "_")}.meshes/{result.frame:06}_face'
        for place, (face_id, mesh) in enumerate(meshes.items()):
            if _is_file(target):
                path = target.with_stem(f'{target.stem}_face{face_id}') if place else target
            else:
                path = target / f'{self._name(source)}{frame}{face_id}.{self._mesh_format}'
            write_mesh(self._checked(path), mesh)

    @contextmanager
    def of(self, source: Path) -> Iterator[Callable[[Result], None]]:
        """Give a function that draws each frame of an input. Its videos take their names when the block ends well."""
        videos: dict[str, Callable[[np.ndarray], None]] = {}

        def draw(result: Result) -> None:
            if self._labels:
                self._write_labels(source, result, self._labels)
            if self._mesh:
                self._write_meshes(source, result, self._mesh)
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
    """Return whether a file lies in the target folder under a name that is made from an input's."""
    own = os.path.relpath(path, target)
    if own.startswith('..'):
        return False
    stem, ending = os.path.splitext(own)
    if stem.endswith(_ANNOTATED) and stem.removesuffix(_ANNOTATED) + ending in names:
        return True
    return any(own[:end] in names for end, letter in enumerate(own) if letter in '._')
