"""Colour with depth, for the nodes and for bags alike.

Beside the colour camera, a ``FacePlacer`` gives faces in metres. Beside the depth camera, a ``DepthFusion`` takes those
faces, gives their ids to the heads, and measures the depth under each. Its measurements go back to the placer.
"""

from face_rw.fusion.measuring import RANGES
from face_rw.fusion.pairing import DepthFusion, FusedHead
from face_rw.fusion.placing import FacePlacer, PlacedFace
from face_rw.fusion.sightings import ASSUMED, CALIBRATED, MEASURED, Sighting, sightings_of
from face_rw.fusion.surfaces import Cloud, DepthImage
from face_rw.fusion.transforms import TransformBuffer, sensor_pose

__all__ = [
    'ASSUMED',
    'CALIBRATED',
    'MEASURED',
    'RANGES',
    'Cloud',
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
