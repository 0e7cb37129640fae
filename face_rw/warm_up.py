"""For each pipeline, a small job that uses all of its kernels. ``nn.startup.prepare`` takes them."""

from __future__ import annotations

from face_rw.depth.locator import DepthLocator
from face_rw.fusion import FacePlacer
from face_rw.image.extractor import FaceExtractor
from face_rw.shape import Describer


def image() -> None:
    """Use the kernels that find and follow faces in images, and place them in space."""
    FacePlacer().place([FaceExtractor().compile()], (480, 640))


def depth() -> None:
    """Use the kernels that find and follow heads in depth."""
    DepthLocator.compile()


def shape() -> None:
    """Use the kernels that describe a face."""
    Describer().compile()


EVERYTHING = image, depth, shape
