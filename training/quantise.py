"""Writes trained networks for the package."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from torch import nn

from face_rw.nn.network import FORMAT_VERSION


def save(path: Path, networks: nn.ModuleDict, **more: np.ndarray) -> None:
    """Write named networks, and any further arrays, as a model file."""
    arrays = {key: value for name, network in networks.items() for key, value in network.arrays(name).items()}
    np.savez_compressed(path, format_version=FORMAT_VERSION, **arrays, **more)
