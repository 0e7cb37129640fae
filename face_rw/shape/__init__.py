"""Statistical shape analysis in 2D and 3D, and the features of a face."""

from face_rw.behaviour.events import EVENT_KINDS, Event
from face_rw.core.scheme import BLENDSHAPES
from face_rw.shape.describer import Describer
from face_rw.shape.features import FEATURE_NAMES, MEASURES, ShapeFeatures, face_model, shape_features
from face_rw.shape.groups import GroupComparison, compare_groups
from face_rw.shape.model import ShapeModel
from face_rw.shape.neutral import Neutral
from face_rw.shape.pose import Pose, fit_pose, head_pose
from face_rw.shape.procrustes import Registration, generalised_mean, procrustes_distance, register, tangent_coordinates

__all__ = [
    'BLENDSHAPES',
    'EVENT_KINDS',
    'FEATURE_NAMES',
    'MEASURES',
    'Describer',
    'Event',
    'GroupComparison',
    'Neutral',
    'Pose',
    'Registration',
    'ShapeFeatures',
    'ShapeModel',
    'compare_groups',
    'face_model',
    'fit_pose',
    'generalised_mean',
    'head_pose',
    'procrustes_distance',
    'register',
    'shape_features',
    'tangent_coordinates',
]
