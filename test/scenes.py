"""A real face before a colour camera, with a rendered head where a depth camera would see it."""

import numpy as np

import face_rw
from face_rw.depth.synthetic import CAMERA, mean_face, render

SHAPE = 480, 640


def in_vga(portrait):
    """The portrait, whose head is about 0.8 m away, left of the middle of the depth camera's view."""
    image = np.full((*SHAPE, 3), 90, np.uint8)
    image[100:356, 100:356] = portrait
    return image


def nose_of(image, distance=0.8):
    return CAMERA.rays(face_rw.extract_faces(image)[0].landmarks[30]) * distance


def depth_of(*noses):
    return render(np.vstack([mean_face(nose)[0] for nose in noses]))
