"""``face-rw run``: files in, a table of faces out."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tqdm import tqdm

from face_rw.cli import explain, interrupted, replay, sources
from face_rw.cli.annotate import Drawings
from face_rw.cli.job import Job
from face_rw.core.files import replacing
from face_rw.io.inputs import inputs_in, kind_of
from face_rw.io.records import WRITERS, Writer
from face_rw.io.results import Result

_RUNNERS: dict[str | None, Callable[[Path, Job], Iterator[Result]]] = {
    'picture': sources.picture,
    'video': sources.video,
    'scan': sources.scan,
    'bag': replay.bag,
}


def _results(path: Path, job: Job) -> Iterator[Result]:
    """Give an input's results, and report the error if one stops them."""
    try:
        if not (path.is_file() or path.is_dir()):
            raise ValueError('it is a broken link, or not a plain file')
        yield from _RUNNERS[kind_of(path)](path, job)
    except Exception as error:  # noqa: BLE001 - each file format's reader has errors of its own
        if not interrupted.is_set():
            job.error(explain(error))


def _drawn(path: Path, job: Job, drawings: Drawings) -> Generator[Result, None, None]:
    """Give an input's results, and draw them. A drawing that fails is reported, and costs the table nothing."""
    results = _results(path, job)
    try:
        with drawings.of(path) as draw:
            for result in results:
                yield result
                draw(result)
            _stop_if_interrupted()
    except (ValueError, OSError) as error:
        job.error(explain(error))
        yield from results


@contextmanager
def adding(path: Path, job: Job, write: Writer) -> Iterator[Callable[[Result], None]]:
    """Give a function that writes an input's results one behind, so that the last can take the events of its end."""
    held: list[Result] = []

    def take_events(result: Result) -> None:
        result.events += job.events
        job.events = []

    def add(result: Result) -> None:
        take_events(result)
        if held:
            write(path, held.pop())
        held.append(result)

    yield add
    for last in held:
        take_events(last)
        write(path, last)


@contextmanager
def writing_table(path: Path | None, modes: int) -> Iterator[Writer]:
    """Give the writer of the table, which takes its name when the block ends well. With no path, nothing is kept."""
    if path is None:
        yield lambda source, result: None
        return
    with replacing(path) as draft, draft.open('w', encoding='utf-8', errors='backslashreplace', newline='') as file:
        yield WRITERS[path.suffix.lower()](file, modes)


def _stop_if_interrupted() -> None:
    if interrupted.is_set():
        raise KeyboardInterrupt


def main(options: Namespace) -> int:
    """Run the command, and return its exit status."""
    targets = [str(path) for path in (options.output, options.annotate, options.labels, options.mesh) if path]
    if not targets:
        raise ValueError('say what to write: give --output, --annotate, --labels or --mesh')
    if options.output and options.output.suffix.lower() not in WRITERS:
        raise ValueError(f'--output must end in .csv or .jsonl, unlike {options.output}')
    job = Job(options)
    found, others = inputs_in(options.inputs, lambda error: job.error(explain(error)))
    drawings = Drawings(options, found)
    paths = drawings.inputs
    frames = faces = 0
    single = len(paths) == 1
    with (
        writing_table(options.output, len(job.model.variances)) as write,
        tqdm(total=None if single else len(paths), unit='frame' if single else 'file', disable=None) as progress,
    ):
        for path in paths:
            job.source = str(path)
            with closing(_drawn(path, job, drawings)) as results, adding(path, job, write) as add:
                for result in results:
                    _stop_if_interrupted()
                    if result.faces or result.heads or not options.faces_only:
                        add(result)
                    frames += 1
                    faces += len(result.faces) + len(result.heads)
                    if single:
                        progress.total = result.total
                        progress.update()
            progress.update(not single)
        _stop_if_interrupted()
        if not frames:
            raise ValueError(f'nothing could be read, so {targets[0]} was not written')
    summary = [f'Found {faces} face(s) in {frames} frame(s)', f'wrote {options.output or " and ".join(targets)}']
    if others:
        endings = ' '.join(ending or '(none)' for ending, _ in others.most_common(8))
        summary.append(f'passed over {others.total()} file(s) with other endings: {endings}')
    if job.errors:
        summary.append(f'{job.errors} error(s)')
    print('; '.join(summary))
    return 1 if job.errors else 0
