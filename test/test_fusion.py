"""Colour with depth, on the model's own head: its landmarks for the colour camera, its surface for the depth camera."""

from functools import cache

import cv2
import numpy as np
import pytest

from face_rw import Intrinsics, Lens
from face_rw.core import scheme
from face_rw.core.face import Face, Part
from face_rw.core.head import Head
from face_rw.depth.synthetic import CAMERA, mean_face, render
from face_rw.fusion import (
    ASSUMED,
    CALIBRATED,
    MEASURED,
    Cloud,
    ColourFrame,
    DepthFrame,
    DepthFusion,
    DepthImage,
    FacePlacer,
    TransformBuffer,
    sightings_of,
)
from face_rw.nn.network import model_file

COLOUR, SHAPE = Intrinsics(610, 600, 330, 235), (480, 640)
OWN_ID = 10**9


def turn(yaw=0.0, pitch=0.0):
    return cv2.Rodrigues(np.array([0, -np.radians(yaw), 0]))[0] @ cv2.Rodrigues(np.array([np.radians(pitch), 0, 0]))[0]


def landmarks_at(nose, size=1.0, **angles):
    mean = model_file('head')['mean'].T
    return size * (mean - mean[scheme.NOSE_TIP]) @ turn(**angles).T + nose


def face_at(nose, face_id=1, camera=COLOUR, **more):
    pixels = camera.project(landmarks_at(nose, **more))
    contours = np.split(model_file('head')['contour_guess'] @ pixels, scheme.CONTOUR_BOUNDS[1:-1])
    parts = {name: Part(contour, 1.0) for name, contour in zip(scheme.PARTS, contours)}
    return Face(face_id, 1.0, pixels, np.ones(68), pixels[[37, 44]], parts)


def head_at(nose, head_id=OWN_ID):
    return Head(head_id, 1.0, *landmarks_at(nose)[[30, 39, 42]], np.ones(3), None)


@cache
def skin():
    return mean_face((0, 0, 0))[0]


def depth_of(nose, size=1.0, wall=8.0, camera=CAMERA, **angles):
    return render(size * skin() @ turn(**angles).T + nose, wall, camera)


def cloud_of(depth):
    return (CAMERA.rays(np.indices(SHAPE)[::-1].transpose(1, 2, 0)) * depth[..., None] / 1000).astype(np.float32)


class Rig:
    """A colour and a depth camera, whose faces and heads are given."""

    def __init__(self, depth_pose=(0, 0, 0, 0, 0, 0, 1), camera=COLOUR):
        transforms = TransformBuffer()
        if depth_pose:
            transforms.set('face_camera', 'depth', depth_pose)
        self.placer, self.fusion, self.camera = FacePlacer(), DepthFusion(transforms), camera

    def colour(self, faces, stamp):
        placed = self.placer.place(faces, SHAPE, stamp, self.camera)
        self.fusion.add_faces(ColourFrame(stamp, 'face_camera', [each.sighting for each in placed]))
        self.placer.take(self.fusion.fuse())
        return placed

    def depth(self, surface, heads, stamp):
        surface = DepthImage(surface, CAMERA) if isinstance(surface, np.ndarray) else surface
        self.fusion.offset.depth_arrived(stamp)
        self.fusion.add_depth(DepthFrame(stamp, 'depth', surface, heads))
        self.placer.take(self.fusion.fuse())
        return self.fusion.heads()

    def settled(self, face, surface, heads=()):
        for stamp in 10 + np.arange(6) / 8:
            self.depth(surface, list(heads), stamp)
            (placed,) = self.colour([face], stamp)
        return placed


def degrees_between(a, b):
    return np.degrees(np.linalg.norm(cv2.Rodrigues(a.T @ b)[0]))


@pytest.mark.parametrize('camera', [COLOUR, Intrinsics(440, 437, 305, 243, Lens('plumb_bob', [-0.36, 0.11]))])
def test_an_average_head_is_placed_by_its_size(camera):
    (placed,) = FacePlacer().place([face_at((0.1, 0.05, 1), camera=camera)], SHAPE, camera=camera)
    assert placed.depth_source == CALIBRATED and placed.primary
    assert np.abs(placed.landmarks - landmarks_at((0.1, 0.05, 1))).max() < 0.06
    assert np.abs(camera.project(placed.points) - placed.pixels).max() < 0.01
    assert FacePlacer().place([placed.face], SHAPE)[0].depth_source == ASSUMED


@pytest.mark.parametrize('distance', [0.5, 1.2, 2.5, 4.5])
@pytest.mark.parametrize('baseline', [0.0, 0.12])
@pytest.mark.parametrize('kind', ['millimetres', 'metres', 'cloud'])
def test_a_childs_range_is_read_from_the_depth_under_the_face(distance, baseline, kind):
    nose = np.array([0.15, -0.05, 1]) * distance
    depth = depth_of(nose - (baseline, 0, 0), 0.8, distance + 0.4)
    surface = Cloud(cloud_of(depth)) if kind == 'cloud' else depth if kind == 'millimetres' else depth / 1000
    placed = Rig((baseline, 0, 0, 0, 0, 0, 1)).settled(face_at(nose, size=0.8), surface)
    assert placed.depth_source == MEASURED and np.linalg.norm(placed.landmarks[30] - nose) < 0.012


def test_a_range_that_was_measured_before_the_calibration_came_is_not_kept():
    nose = np.array([0.1, 0, 0.8])
    rig, face, depth = Rig(camera=None), face_at(nose), depth_of(nose)
    assert rig.settled(face, depth).depth_source == MEASURED
    rig.camera = COLOUR
    assert rig.colour([face], 10.7)[0].depth_source == CALIBRATED
    for stamp in 10.8, 10.9:
        rig.depth(depth, [], stamp)
        (placed,) = rig.colour([face], stamp)
    assert placed.depth_source == MEASURED and np.linalg.norm(placed.landmarks[30] - nose) < 0.012


def test_depth_through_a_lens_in_other_units():
    camera, nose = CAMERA._replace(lens=Lens('plumb_bob', [-0.36, 0.11])), np.array([1.2, 0, 2.5])
    depth = DepthImage(depth_of(nose, camera=camera) * 5, camera, 1 / 5000)
    assert np.linalg.norm(Rig().settled(face_at(nose), depth).landmarks[30] - nose) < 0.012


def test_a_cloud_in_the_frame_of_a_robots_base():
    nose, optical = np.array([0.3, 0, 2.8]), np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    cloud = Cloud(cloud_of(depth_of(nose, 0.85)) @ optical.T + (0, 0, 1.2))
    placed = Rig((0, 1.2, 0, 0.5, -0.5, 0.5, 0.5)).settled(face_at(nose, size=0.85), cloud)
    assert np.linalg.norm(placed.landmarks[30] - nose) < 0.012


@pytest.mark.parametrize('distance', [0.6, 1.4, 3.0])
@pytest.mark.parametrize('slant', [0.0, 0.7])
def test_a_poster_is_not_measured_but_a_person_at_the_wall_is(distance, slant):
    noise = np.random.default_rng(0).normal(0, 0.002 * distance**2, SHAPE)
    wall = distance / (1 - slant * (np.arange(640) - CAMERA.cx) / CAMERA.fx) + noise
    face = face_at((0, 0, distance - 0.03))
    assert Rig().settled(face, wall).depth_source == CALIBRATED
    person = np.minimum(depth_of((0, 0, distance - 0.03)) / 1000 + noise, wall + 0.17)
    assert Rig().settled(face, person).depth_source == MEASURED


@pytest.mark.parametrize('distance, seems', [(0.8, 0.8), (0.5, 1.6), (2.0, 5.0)])
def test_a_picture_that_is_held_up_is_not_measured(distance, seems):
    depth, half = np.full(SHAPE, 8.0), int(0.1 * CAMERA.fx / seems)
    depth[220 - half : 260 + half, 320 - half : 320 + half] = distance
    assert Rig().settled(face_at((0, 0, seems)), depth).depth_source == CALIBRATED


def test_a_hand_before_the_mouth_does_not_move_the_face():
    depth = depth_of((0, 0, 1.0))
    depth[258:290, 290:350] = 880
    placed = Rig().settled(face_at((0, 0, 1.0)), depth)
    assert placed.depth_source == MEASURED and placed.landmarks[30, 2] == pytest.approx(1.0, abs=0.01)


def test_a_board_over_most_of_the_face_is_not_measured_in_its_place():
    depth = depth_of((0, 0, 1.0))
    depth[235:290, 280:360] = 880
    assert Rig().settled(face_at((0, 0, 1.0)), depth).depth_source == CALIBRATED


@pytest.mark.parametrize('error', [{'yaw': 10}, {'yaw': -10}, {'pitch': 10}, {'pitch': -10}])
def test_depth_corrects_the_pose_that_colour_gave(error):
    nose = np.array([0.1, 0, 0.9])
    truth = FacePlacer().place([face_at(nose)], SHAPE, camera=COLOUR)[0].rotation
    alone = FacePlacer().place([face_at(nose, **error)], SHAPE, camera=COLOUR)[0].rotation
    fused = Rig().settled(face_at(nose, **error), depth_of(nose)).rotation
    assert degrees_between(fused, truth) < 0.75 * degrees_between(alone, truth)


@pytest.mark.parametrize('rate', [1, 2, 6, 10, 15, 30, 60])
@pytest.mark.parametrize('lag, depth_first', [(0, True), (0, False), (0.5, True)])
def test_ids_and_ranges_hold_at_any_rate(rate, lag, depth_first):
    rig, nose, other = Rig(), np.array([-0.2, 0, 1.0]), np.array([0.2, 0, 1.1])
    depth, faces = depth_of(nose, 0.85), [face_at(nose, 7, size=0.85)]
    for frame in range(max(rate, 8)):
        stamp = 100 + frame / rate
        placed = None if depth_first else rig.colour(faces, stamp)
        fused = rig.depth(depth, [head_at(other, OWN_ID + 1), head_at(nose)], stamp - lag / rate)
        placed = placed or rig.colour(faces, stamp)
        if frame:
            assert [each.head.id for each in fused] == [OWN_ID + 1, 7] and not fused[1].depth_only
            assert placed[0].depth_source == MEASURED and abs(placed[0].landmarks[30, 2] - 1) < 0.012
    assert fused[0].depth_only and fused[1].primary and not rig.fusion.offset.seconds


@pytest.mark.parametrize('rate', [3, 6, 10])
def test_walkers_in_file_keep_their_faces_ids_when_depth_arrives_first(rate):
    rig, wall = Rig(), np.full(SHAPE, 8.0)
    for frame in range(6):
        noses = [np.array([x + frame / rate, 0, 1.8]) for x in (-0.9, -0.6)]
        fused = rig.depth(wall, [head_at(nose, OWN_ID + k) for k, nose in enumerate(noses)], frame / rate)
        rig.colour([face_at(nose, 1 + k) for k, nose in enumerate(noses)], frame / rate)
        assert not frame or [each.head.id for each in fused] == [1, 2]


@pytest.mark.parametrize('offset', [-1.7e9, -2, -0.7, 0.7, 2, 5000])
@pytest.mark.parametrize('colour_every, depth_every', [(1, 1), (1, 5), (5, 1)])
def test_a_walker_is_one_person_though_the_cameras_clocks_differ(offset, colour_every, depth_every):
    rig, wall = Rig(), np.full(SHAPE, 8.0)
    for frame in range(91):
        stamp, nose = 1.7e9 + frame / 30, np.array([frame / 60 - 0.75, 0, 1.8])
        if frame % colour_every == 0:
            (placed,) = rig.colour([face_at(nose, 7, size=0.85)], stamp)
        if frame % depth_every == 0:
            (fused,) = rig.depth(wall, [head_at(nose)], stamp + offset)
    assert fused.head.id == 7 and not fused.depth_only
    assert placed.depth_source == MEASURED and placed.landmarks[30, 2] == pytest.approx(1.8, abs=0.03)
    assert rig.fusion.offset.seconds == pytest.approx(offset, abs=0.05)


def test_a_late_camera_a_pause_and_a_replay_are_not_taken_for_clocks_that_differ():
    rig, wall = Rig(), np.full(SHAPE, 8.0)
    for stamp in [*np.arange(100, 101, 0.1), *np.arange(130, 131, 0.1), *np.arange(100, 101, 0.1)]:
        rig.colour([], stamp)
        rig.depth(wall, [], stamp - 0.3)
        assert not rig.fusion.offset.seconds


def test_stamps_that_are_all_zero():
    rig, nose = Rig(), np.array([0, 0, 1.0])
    for _ in range(4):
        (fused,), (placed,) = (
            rig.depth(depth_of(nose, 0.8), [head_at(nose)], 0),
            rig.colour([face_at(nose, size=0.8)], 0),
        )
    assert fused.head.id == 1 and abs(placed.landmarks[30, 2] - 1) < 0.012


def test_a_head_keeps_its_id_and_passes_to_the_depth_side_when_the_face_turns_away():
    rig, nose = Rig(), np.array([0, 0, 1.0])
    depth, sides = depth_of(nose), []
    for frame in range(20):
        rig.colour([face_at(nose, 5)] * (frame < 5 or frame == 6), frame / 10)
        (fused,) = rig.depth(depth, [head_at(nose)], frame / 10)
        assert fused.head.id == 5
        sides.append(fused.depth_only)
    assert not any(sides[:9]) and all(sides[11:])
    rig.colour([face_at(nose, 6)], 2.0)
    assert rig.depth(depth, [head_at(nose)], 2.0)[0].head.id == 6


def test_without_colour_every_head_is_the_depth_sides():
    assert Rig().depth(np.zeros(SHAPE), [head_at((0, 0, 1))], 0)[0].depth_only


def test_the_range_lapses_when_depth_stops():
    rig, face = Rig(), face_at((0, 0, 1))
    assert rig.settled(face, depth_of((0, 0, 1))).depth_source == MEASURED
    assert [rig.colour([face], stamp)[0] for stamp in (11, 11.5, 12)][-1].depth_source == CALIBRATED


def test_an_uncalibrated_colour_camera_takes_the_range_of_its_head():
    nose, wide = np.array([0.4, 0, 1.0]), Intrinsics(430, 430, 319.5, 239.5)
    placed = Rig(camera=None).settled(face_at(nose, camera=wide), depth_of(nose), [head_at(nose)])
    assert placed.depth_source == MEASURED and abs(placed.landmarks[30, 2] - 1) < 0.015


def test_frames_that_tf_does_not_relate_are_not_fused():
    rig = Rig(None)
    assert rig.settled(face_at((0, 0, 1)), depth_of((0, 0, 1)), [head_at((0, 0, 1))]).depth_source == CALIBRATED
    assert rig.fusion.unrelated == ('face_camera', 'depth')


@pytest.mark.parametrize('value', [0, np.nan, np.inf, -np.inf, -1, 1e30])
def test_depth_without_a_surface_measures_nothing(value):
    for surface in np.full(SHAPE, value, 'f4'), Cloud(np.full((99, 3), value, 'f4')), Cloud(np.zeros((0, 3))):
        assert Rig().settled(face_at((0, 0, 1)), surface).depth_source == CALIBRATED


def test_sightings_are_read_from_a_table_and_broken_ones_left_out():
    names = 'x', 'y', 'z', 'confidence', 'face_id', 'index', 'depth_source'
    points = landmarks_at((0, 0, 1))
    rows = np.rec.fromrecords([(*p, 1, who, k, 1) for who in (4, 5, 6) for k, p in enumerate(points)], names=names)
    rows['z'][70] = np.nan
    (face,) = sightings_of(rows[:-1])
    assert face.id == 4 and np.allclose(face.points, points)
