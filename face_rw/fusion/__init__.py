"""Colour with depth.

A ``FacePlacer`` gives a colour camera's faces in metres. A ``DepthFusion`` takes those faces, gives their ids to the
heads of a depth camera, and measures the depth under each face. Its measurements go back to the placer.
"""

from face_rw.fusion.measuring import RANGES
from face_rw.fusion.pairing import ColourFrame, DepthFrame, DepthFusion, FusedHead
from face_rw.fusion.placing import FacePlacer, PlacedFace
from face_rw.fusion.sightings import ASSUMED, CALIBRATED, HEAD_LANDMARKS, MEASURED, Sighting, sightings_of
from face_rw.fusion.surfaces import Cloud, DepthImage
from face_rw.fusion.transforms import TransformBuffer, sensor_pose

__all__ = [
    'ASSUMED',
    'CALIBRATED',
    'HEAD_LANDMARKS',
    'MEASURED',
    'RANGES',
    'Cloud',
    'ColourFrame',
    'DepthFrame',
    'DepthFusion',
    'DepthImage',
    'FacePlacer',
    'FusedHead',
    'PlacedFace',
    'Sighting',
    'TransformBuffer',
    'sensor_pose',
    'sightings_of',
]
