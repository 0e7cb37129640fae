"""What every stage of the training is told."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    """The folders and settings of one run of ``python -m training``."""

    data: Path
    work: Path
    models: Path
    device: str = 'cpu'
    from_shipped: bool = False  #: whether the image and eye networks start from the package's weights
    fraction: float = 1.0  #: the share of the usual steps and renders

    def scaled(self, count: int, minimum: int = 2) -> int:
        """Return the job's fraction of a count, but no less than the stage needs to work at all."""
        return max(round(count * self.fraction), minimum)
