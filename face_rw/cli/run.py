"""``face-rw run``: files in, a table of faces out."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import cv2
from tqdm import tqdm

from face_rw.cli import explain, interrupted
from face_rw.core.files import replacing
from face_rw.io.records import WRITERS
from face_rw.io.sources import PICTURES, VIDEOS, Result, inputs_in, reader_of
from face_rw.io.video import video_writer


class _Annotator(ExitStack):
    """Writes one input's annotated picture or videos."""

    def __init__(self, target: Path, name: Path, inputs: set[Path]) -> None:
        super().__init__()
        self._target, self._name, self._inputs = target, name, inputs
        self._videos: dict[str, tuple[cv2.VideoWriter, tuple[int, ...]]] = {}

    def _path(self, result: Result) -> Path:
        endings, usual = (PICTURES, '.png') if result.stamp is None else (VIDEOS, '.mp4')
        path, topic = self._target, result.topic.replace('/', '_')
        if not _is_file(path):
            # The input's own ending stays in the name, so that a.jpg and a.png do not meet.
            path = path / f'{self._name}{topic}{".jpg" if self._name.suffix.lower() in (".jpg", ".jpeg") else usual}'
        elif path.suffix.lower() not in endings:
            raise ValueError(f'--annotate needs a folder or a name such as out{usual} for this input')
        elif self._videos:
            path = path.with_stem(path.stem + topic)
        if path.resolve() in self._inputs:
            raise ValueError(f'--annotate would write over the input {path}')
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def add(self, result: Result) -> None:
        """Draw a frame."""
        canvas = result.draw()
        if result.stamp is None:
            with replacing(self._path(result)) as draft:
                draft.write_bytes(cv2.imencode(draft.suffix.lower().replace('jfif', 'jpg'), canvas)[1].tobytes())
            return
        if result.topic not in self._videos:
            writer = video_writer(self.enter_context(replacing(self._path(result))), result.rate, canvas.shape)
            self.callback(writer.release)
            self._videos[result.topic] = writer, canvas.shape[1::-1]
        writer, size = self._videos[result.topic]
        writer.write(canvas if canvas.shape[1::-1] == size else cv2.resize(canvas, size))


def _is_file(annotate: Path) -> bool:
    return annotate.suffix.lower() in PICTURES | VIDEOS


def _results(path: Path, options: Namespace) -> Iterator[Result | Exception]:
    """Give an input's results, and then the error if one stops its reader."""
    try:
        reader = reader_of(path)
        if reader is None:
            raise ValueError('the folder cannot be read')
        yield from reader(path, options)
    except Exception as error:  # noqa: BLE001 - each file format's reader has errors of its own
        yield error


def main(options: Namespace) -> int:
    """Run the command, and return its exit status."""
    if options.output.suffix.lower() not in WRITERS:
        raise ValueError(f'--output must end in .csv or .jsonl, unlike {options.output}')
    paths, annotate = inputs_in(options.input), options.annotate
    single = paths == [options.input]
    if annotate and not single:
        if _is_file(annotate) or annotate.resolve() == options.input.resolve():
            raise ValueError('for a folder of inputs, --annotate needs another folder')
        if options.input.resolve() in annotate.resolve().parents:
            paths = [path for path in paths if annotate.resolve() not in path.resolve().parents]
    inputs = {path.resolve() for path in paths}
    faults: dict[str, None] = {}
    frames = faces = 0
    with (
        replacing(options.output) as draft,
        draft.open('w', encoding='utf-8', errors='backslashreplace', newline='') as file,
        tqdm(total=None if single else len(paths), unit='frame' if single else 'file', disable=None) as progress,
    ):
        write = WRITERS[options.output.suffix.lower()](file)
        for path in paths:
            with _Annotator(
                annotate, Path(path.name) if single else path.relative_to(options.input), inputs
            ) as annotator:
                for result in _results(path, options):
                    if interrupted.is_set():
                        raise KeyboardInterrupt
                    if isinstance(result, Exception):
                        if (fault := f'{path}: {explain(result)}') not in faults:
                            faults[fault] = progress.write(f'face-rw: {fault}', file=sys.stderr)
                        continue
                    write(str(path), result)
                    frames, faces = frames + 1, faces + len(result.faces) + len(result.heads)
                    if annotate:
                        annotator.add(result)
                    if single:
                        progress.total = result.total
                        progress.update()
            progress.update(not single)
        if not frames:
            raise ValueError(f'nothing could be read, so {options.output} was not written')
    print(
        f'Found {faces} face(s) in {frames} frame(s); wrote {options.output}'
        + f'; {len(faults)} error(s)' * bool(faults)
    )
    return int(bool(faults))
