"""Lists the clips of GRID's speaker 1, and reads their word times."""

from __future__ import annotations

from pathlib import Path

# The word times' units in a second.
_ALIGNMENT_UNITS = 25_000


def grid_speaker(data: Path, kept_out: bool) -> list[Path]:
    """Return the clips of GRID's speaker 1 that may be trained on, or every fifth, which is kept out."""
    paths = sorted((data / 'grid_s1').glob('*.mpg'))
    return [path for index, path in enumerate(paths) if (index % 5 == 4) == kept_out]


def word_times(clip: Path) -> tuple[float, float]:
    """Return the seconds at which the first word of a clip of speaker 1 begins, and the last one ends."""
    rows = [line.split() for line in clip.with_suffix('.align').read_text().splitlines()]
    words = [(int(start), int(end)) for start, end, word in rows if word not in ('sil', 'sp')]
    return words[0][0] / _ALIGNMENT_UNITS, words[-1][1] / _ALIGNMENT_UNITS
