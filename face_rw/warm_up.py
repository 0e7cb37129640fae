"""For each pipeline, a small job that uses all of its kernels. ``jit.startup.prepare`` takes them."""

from __future__ import annotations

import numpy as np

from face_rw.core.window import Window
from face_rw.depth.locator import DepthLocator
from face_rw.fusion import MEASURED, Cloud, FacePlacer
from face_rw.image.extractor import FaceExtractor
from face_rw.image.layout import CROP
from face_rw.image.prior import read_face, with_close_ups
from face_rw.image.quality import FAST
from face_rw.image.sampling import crop_window
from face_rw.io.point_tables import point_rows
from face_rw.mesh import Builds, PlacedDepth, mesh_of_face
from face_rw.shape import Describer
from face_rw.shape.describer import WEBCAM, average_face
from face_rw.tracking.descriptor import describe
from face_rw.view.identity import WHITE
from face_rw.view.labelling import Box, Tag, draw_labels
from face_rw.view.overlay import draw_face
from face_rw.view.strokes import stroke


def finding() -> None:
    """Use the kernels that find a face and read its prior: a job apart, as memory grows with each kernel compiled."""
    blank, extractor = np.zeros((CROP, CROP, 3), np.uint8), FaceExtractor()
    for stamp in (0.0, 0.1):
        extractor.process(blank, stamp)
    prior = with_close_ups(blank, read_face(blank, 'quick', Window(0j, complex(CROP))), None, FAST)
    describe(blank, prior.points, prior.visibility)


def image() -> None:
    """Use the kernels that follow faces in images, and paint and draw them."""
    draw_face(np.zeros((CROP, CROP, 3), np.uint8), FaceExtractor().compile(), WHITE)


def drawing() -> None:
    """Use the kernels that draw lines and labels."""
    canvas = np.zeros((CROP, CROP, 3), np.uint8)
    stroke(canvas, np.zeros((1, 2), complex), 1, WHITE)
    draw_labels(canvas, [Tag(1, '', Box(0, 0, 1, 1))])


def placing() -> None:
    """Use the kernels that put a face in space, and in the nodes' tables."""
    for camera in None, WEBCAM:
        point_rows(FacePlacer().place([average_face()], (480, 640), camera=camera)[0])


def depth() -> None:
    """Use the kernels that find and follow heads in depth."""
    DepthLocator.compile()
    WEBCAM.rays(np.zeros(2))


def portraits() -> None:
    """Use the kernels that cut a head's picture out of an image."""
    crop_window(np.zeros((CROP, CROP), np.uint8), Window(0j, complex(CROP)), CROP)


def shape() -> None:
    """Use the kernels that describe a face."""
    Describer().compile()


def mesh() -> None:
    """Use the kernels that fit the 3D face to landmarks and to a surface."""
    (placed,) = FacePlacer().place([average_face()], (480, 640), camera=WEBCAM)
    surface = Cloud(mesh_of_face(placed, None, None, Builds(), None).vertices)
    placed.depth_source = MEASURED
    mesh_of_face(placed, None, PlacedDepth(surface, np.eye(4)), Builds(), None)


EVERYTHING = finding, image, drawing, placing, depth, portraits, shape, mesh
