"""What the command line says beyond the data folder. It is set once, before the first section."""

from __future__ import annotations

from pathlib import Path

#: A program that runs its arguments as if the processor had only AVX2.
avx2_wrapper: Path | None = None
#: Where contact sheets of the failures go.
failures: Path | None = None
