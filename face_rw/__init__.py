"""Face parts from images, 3D landmarks from depth, and Procrustes shape features. Nothing here needs ROS."""

from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face, Part, label_image
from face_rw.core.head import Head
from face_rw.core.lens import Lens
from face_rw.depth.locator import DepthLocator
from face_rw.image.extractor import FaceExtractor, extract_faces
from face_rw.mesh import Mesh
from face_rw.person import Person
from face_rw.pipeline import Pipeline
from face_rw.shape.features import ShapeFeatures, shape_features
from face_rw.shape.model import ShapeModel
from face_rw.shape.procrustes import procrustes_distance

__all__ = [
    'DepthLocator',
    'Face',
    'FaceExtractor',
    'Head',
    'Intrinsics',
    'Lens',
    'Mesh',
    'Part',
    'Person',
    'Pipeline',
    'ShapeFeatures',
    'ShapeModel',
    'extract_faces',
    'label_image',
    'procrustes_distance',
    'shape_features',
]
