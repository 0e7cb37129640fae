"""``face-rw compile``: every kernel, ahead of the first start."""

from __future__ import annotations

from argparse import Namespace

import cv2
import numpy as np

from face_rw import warm_up
from face_rw.cli import say
from face_rw.io.decoding import decode_rvl
from face_rw.io.frame import CameraFrame
from face_rw.io.scan_views import seen_from
from face_rw.io.scans import Scan
from face_rw.jit.startup import prepare


def readers() -> None:
    """Use the kernels that draw a mesh, decode RVL depth and read a Bayer mosaic."""
    seen_from(Scan(np.eye(3) / 100, np.array([[0, 1, 2]], np.int64)), np.ones(3))
    for kind in (np.uint8, np.uint16):
        CameraFrame(np.zeros((8, 8, 1), kind), cv2.COLOR_BayerBG2BGR)[::3, ::3]
    # One pixel, which is a run of one zero.
    decode_rvl(np.array([1, 1, 1 << 28], '<u4').view(np.uint8))


def main(_: Namespace) -> int:
    """Run the command, and return its exit status."""
    compiled = prepare([*warm_up.EVERYTHING, readers], say)
    print('The kernels are compiled.' if compiled else 'The kernels were already compiled.')
    return 0
