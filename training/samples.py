"""Draws training samples: scenes from photos and renders, covered and spoiled, and scenes with no face."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from face_rw.core import scheme
from training import skin
from training.animals import animal
from training.covers import Covers
from training.hairstyles import restyle
from training.head_model import HeadModel, turned, yaw_and_pitch
from training.labels import label_row, part_planes
from training.photos import Photos, Pictures
from training.places import load_places
from training.renders import Renderer
from training.scene import MIDDLE, SIDE, WINDOW, Scene, at, blend, closure_of, upright, warped, window_of

# The shares of faces that are renders with a new expression and gaze, and renders that are only turned.
_ACTED = 0.24
_TURNED = 0.11
# The share that are photos labelled by the first model, once there is one.
_RELABELLED = 0.17
# Degrees of yaw from which a tight crop is set into one of the whole profiles.
_PROFILE_YAW = 60
# How far the teacher's blendshapes are believed. Some it never sees, and some tell more of a face's build than of what
# it does. All drift as the head turns.
_TRUST = dict.fromkeys(('cheekPuff', 'cheekSquint', 'noseSneer'), 0.0)
_TRUST |= dict.fromkeys(('browDown', 'eyeSquint', 'mouthShrugLower', 'mouthPress'), 0.2)
_BLENDSHAPE_WEIGHTS = np.array([_TRUST.get(name, 0.5) for name in scheme.EXPRESSIONS])
# An eye's surround, over the cheek's brightness: below the first it is behind dark glasses, above the second it is not.
_DARK_GLASSES = 0.36
_BARE_EYES = 0.58


class Sampler:
    """Draws samples from the packed photos. ``held_out`` takes the people whom training never sees.

    ``whole_only`` leaves out the photos that are cut tight, and ``outlined_only`` those whose visible face only the
    colour model has labelled.
    """

    def __init__(
        self, data: Path, work: Path, held_out: bool = False, whole_only: bool = False, outlined_only: bool = False
    ) -> None:
        self.photos, self.places, self.model = Photos(work), load_places(work), HeadModel(data, work)
        self._backgrounds = Pictures(work / 'backgrounds.npz')
        self._renderer = Renderer(self.model, self.places, np.load(work / 'twin.npy'))
        self.covers = Covers(Pictures(work / 'hands.npz'), self.background, self._other_head)
        self.relabelled = dict(np.load(work / 'relabelled.npz')) if (work / 'relabelled.npz').exists() else None
        photos, labels, weight = self.photos, self.photos.labels, self.photos.weight_of
        usable = photos.sound & (labels['held_out'] == held_out) & (labels['whole'] | (not whole_only))
        self._outline_rows: dict[int, int] = {}
        if outlined_only:
            self._outlines = Pictures(work / 'outlines.npz')
            self._outline_rows = {index: row for row, index in enumerate(np.load(work / 'outlines.npz')['index'])}
            usable &= np.isin(np.arange(len(usable)), list(self._outline_rows))
        yaw, size = np.abs(photos.yaw), np.where(labels['whole'], 3.0 if outlined_only else 5.0, 1.0)
        rare = (
            (np.abs(photos.pitch - np.median(photos.pitch)) > 20)
            | (weight('jawOpen') > 0.2)
            | (weight('eyeBlink') > 0.5)
        )
        rare |= (weight('browInnerUp') > 0.5) | (weight('mouthFrown') > 0.1) | (weight('mouthPucker') > 0.5)
        frown = weight('browDown') * (1 - weight('mouthSmile'))
        for strong in (
            frown,
            *map(weight, ('eyeWide', 'mouthPress', 'mouthRollLower', 'mouthShrugLower', 'mouthStretch')),
        ):
            rare |= strong > np.percentile(strong, 97)
        sharp = usable & (labels['disagreement'] < 0.007) & (labels['presence'] > 6)
        calm = (weight('mouthSmile') < 0.2) & (weight('jawOpen') < 0.06) & (weight('eyeBlink') < 0.3)
        calm &= (weight('mouthUpperUp') < 0.03) & (weight('mouthLowerDown') < 0.03) & (weight('browInnerUp') < 0.4)
        shares = {
            'photo': usable
            * size
            * (1 + 1.5 * rare)
            * (1 + 0.5 * (yaw > 30))
            / np.maximum(labels['disagreement'] / 0.006, 1),
            'acted': sharp * calm * size**1.5 * (1 + (yaw > 30)),
            'turned': sharp * size**1.7 * np.where(yaw > 30, 8, 1),
            'whole': usable * labels['whole'],
        }
        if self.relabelled and len(self.relabelled['index']):
            rows = self.relabelled['index']
            shares['photo'][rows] = 0
            shares['relabelled'] = size[rows] * (labels['held_out'][rows] == held_out) * self.relabelled['worth']
            shares['profile'] = shares['relabelled'] * labels['whole'][rows] * (self.relabelled['worth'] > 1)
        self._cumulative = {kind: np.cumsum(value / value.sum()) for kind, value in shares.items() if value.any()}
        self.seed(0)

    def seed(self, *seed: int) -> None:
        """Start the random draws afresh."""
        self.rng = self.covers.rng = np.random.default_rng(seed)
        self._other: Scene | None = None
        cv2.setRNGSeed(int(self.rng.integers(1 << 30)))

    def _pick(self, kind: str) -> int:
        return int(np.searchsorted(self._cumulative[kind], self.rng.random() * 0.999999))

    def background(self) -> np.ndarray:
        """Return a square of some background."""
        rng = self.rng
        photo = self._backgrounds[rng.integers(len(self._backgrounds))]
        size = int(len(photo) * rng.uniform(0.25, 1))
        y, x = rng.integers(len(photo) - size + 1, size=2)
        return cv2.resize(photo[y : y + size, x : x + size][:, :: rng.choice([-1, 1])], (SIDE, SIDE))

    def _surround(self, yaw: float) -> np.ndarray:
        """Return what to show round a photo that is cut tight: another head that is turned alike, or a background."""
        rng, photos = self.rng, self.photos
        if rng.random() < 0.3:
            return self.background()
        if abs(yaw) > _PROFILE_YAW and 'profile' in self._cumulative:
            row = self._pick('profile')
            similarity = upright(*self.relabelled['window'][row])
            donor = warped(photos.pictures[self.relabelled['index'][row]], similarity, cv2.BORDER_REFLECT)
            return cv2.flip(donor, 1) if yaw * self.relabelled['rotation'][row, 2, 0] < 0 else donor
        index = min((self._pick('whole') for _ in range(4)), key=lambda k: abs(abs(photos.yaw[k]) - abs(yaw)))
        donor = photos.photo(index, yaw * photos.yaw[index] < 0)
        return warped(donor.image, upright(*window_of(donor.mesh, self.places)), cv2.BORDER_REFLECT)

    def _other_head(self) -> Scene:
        """Return the scene of a whole head. Each serves a few times, since it is costly to make."""
        if self._other is None or self.rng.random() < 0.4:
            self._other = self.photographed('whole')[0]
        return self._other

    def _placed(self, photo: np.ndarray, similarity: np.ndarray, rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a photo as a scene, with something round it, and the mask of the photo's own pixels."""
        rng, image = self.rng, warped(photo, similarity, cv2.BORDER_REPLICATE)
        known, draw = warped(np.full(photo.shape[:2], 255, np.uint8), similarity), rng.random()
        if known.min() < 255 and draw < 0.85:
            # The seam wanders, since a straight one would give away where the face is.
            reach = skin.signed_distance(known) + rng.uniform(1, 9) + 4 * (self.covers.field(5, 1) - 1)
            alpha = np.uint8(255 * np.clip(reach / rng.uniform(2, 12) + 0.5, 0, 1))
            image = (
                blend(self._surround(yaw_and_pitch(rotation)[0]), image, alpha)
                if draw < 0.77
                else blend(np.zeros_like(image), image, known)
            )
        return image, known

    def _mark_hidden(self, scene: Scene) -> None:
        """Mark the landmarks that lie outside the photo, under its hair, or behind its dark glasses."""
        points, visibility = scene.points, scene.visibility
        visibility[(at(scene.known, points[:68]) < 128) & (visibility > 0)] = np.nan
        brows = visibility[17:27]
        brows[(at(cv2.dilate(scene.face, np.ones((7, 7), np.uint8)), points[17:27]) < 128) & (brows > 0)] = 0.2
        levels, ratios = cv2.blur(scene.image[..., 2], (3, 3)), []
        cheek = np.percentile(
            at(levels, np.r_[points[28:31], (points[[2, 14]] + points[[31, 35]] + points[[48, 54]]) / 3]), 60
        )
        for eye in (slice(36, 42), slice(42, 48)):
            if (visibility[eye] != 0).sum() > 3:
                below = np.r_[points[eye] + 0.04j * WINDOW, points[eye] + 0.02j * WINDOW, points[eye]]
                ratios.append(np.percentile(at(levels, below), 70) / (cheek + 1))
        if ratios and max(ratios) < _BARE_EYES:
            dark = max(ratios) < _DARK_GLASSES
            visibility[36:48] = np.where(visibility[36:48] == 0, 0, 0 if dark else np.nan)
            scene.gaze_weight = 0
            for eye in (points[36:42], points[42:48]):
                lens = skin.polygon(
                    eye.mean() + 0.01j * WINDOW + 0.12 * WINDOW * np.exp(1j * np.arange(12) * np.pi / 6), SIDE
                )
                scene.decided = cv2.subtract(scene.decided, lens)

    def photographed(self, kind: str) -> tuple[Scene, np.ndarray]:
        """Return the scene of a photo that the teacher labelled, and its mesh there."""
        index, mirrored = self._pick(kind), self.rng.random() < 0.5
        photo = self.photos.photo(index, mirrored)
        similarity = upright(*window_of(photo.mesh, self.places))
        mesh = photo.mesh @ similarity[:, :3].T + similarity[:, 3]
        points, rotation = self.places.points(mesh), self.model.fit(mesh).rotation
        image, known = self._placed(photo.image, similarity, rotation)
        masks = skin.visible_face(warped(photo.image, similarity, cv2.BORDER_REPLICATE), points, known)
        if index in self._outline_rows:
            outline = self._outlines[self._outline_rows[index]][:, :: -1 if mirrored else 1, 0].copy()
            # Segment Anything often takes in hair that a tight crop cuts, so there the colours must agree.
            masks = (outline, np.full_like(known, 255)) if photo.whole else (np.minimum(outline, masks[0]), masks[1])
        scene = Scene(image, known, *masks, points, rotation, self.model.in_view(rotation) * 1.0, closure_of(mesh))
        scene.gaze = similarity[:, :3] @ photo.gaze / similarity[2, 2]
        scene.gaze_weight = (0.3 * np.exp(-photo.gaze_disagreement / 0.15) if photo.gaze_disagreement else 1) * (
            abs(yaw_and_pitch(rotation)[0]) < 50
        )
        # The teacher saw a tight crop's jaw against padding.
        scene.jaw_weight = 1.5 if photo.whole else 0.7
        scene.expression = photo.expression
        scene.expression_weight = _BLENDSHAPE_WEIGHTS * (1 if abs(yaw_and_pitch(rotation)[0]) < 25 else 0.35)
        self._mark_hidden(scene)
        return scene, mesh

    def rendered(self, act: bool, yaw: float | None = None) -> Scene:
        """Return a render. A turned face is turned further the same way, since its far side was never seen."""
        rng = self.rng
        source, mesh = self.photographed('acted' if act else 'turned')
        while np.nansum(source.visibility[36:48]) < 5 and act:
            source, mesh = self.photographed('acted')
        now, pitch = yaw_and_pitch(source.rotation)
        way = np.sign(now) if abs(now) > 8 else rng.choice([-1, 1])
        if yaw is None and act and rng.random() < 0.55:
            yaw, wanted = abs(now) + rng.uniform(-6, 18), pitch + rng.normal(0, 9)
        else:
            far = yaw is None and abs(now) > 30
            yaw = yaw or (
                min(abs(now) + rng.uniform(15, 62), rng.uniform(88, 104)) if far else abs(now) + rng.uniform(0, 40)
            )
            wanted = pitch + (rng.normal(-3, 17) if abs(now) > 30 else rng.uniform(-60, 50))
        nod = np.radians(np.clip(wanted, -65, 65) - pitch)
        turn = turned(0, nod) @ turned(np.radians(way * yaw - now), 0)
        scene, drawn = self._renderer.render(source, mesh, turn, act, rng)
        # The sheet behind the head is stretched by a large turn, so more of it is replaced.
        if rng.random() < 0.35 + (abs(way * yaw - now) + abs(wanted - pitch)) / 70:
            rim = int(rng.integers(1, 30))
            hair = np.roll(
                cv2.dilate(drawn, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (rim, rim))), int(-way * rim * 0.7), 1
            )
            scene.image = blend(self.background(), scene.image, np.maximum(drawn, cv2.blur(hair, (3, 3))))
        self._mark_hidden(scene)
        return scene

    def _relabelled(self) -> Scene:
        """Return the scene of a photo that the first model labelled."""
        row = self._pick('relabelled')
        labels = {name: values[row] for name, values in self.relabelled.items()}
        photo, points, rotation = self.photos.pictures[labels['index']], labels['points'], labels['rotation']
        centre, axis = labels['window']
        similarity = upright(centre, axis)
        points, rotation = MIDDLE + (points - centre) * WINDOW / axis, similarity[:, :3] @ rotation / similarity[2, 2]
        image, known = self._placed(photo, similarity, rotation)
        masks = skin.visible_face(warped(photo, similarity, cv2.BORDER_REPLICATE), points, known)
        scene = Scene(image, known, *masks, points, rotation, self.model.in_view(rotation) * 1.0, np.full(2, np.nan))
        scene.point_weight = scene.pose_weight = 0.7
        if abs(yaw_and_pitch(rotation)[0]) < _PROFILE_YAW:
            # What else made the teacher fail is often a cover, of which nothing is known.
            scene.visibility[scene.visibility > 0], scene.decided = np.nan, np.zeros_like(known)
        self._mark_hidden(scene)
        return scene

    def faces(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return two samples, of a scene and its mirror image: (SIDE, SIDE, PLANES) uint8 planes, and labels."""
        draw = self.rng.random()
        if draw < _ACTED + _TURNED:
            scene = self.rendered(draw < _ACTED)
        elif 'relabelled' in self._cumulative and draw > 1 - _RELABELLED:
            scene = self._relabelled()
        else:
            scene = self.photographed('photo')[0]
        parts, mirrored = part_planes(scene), scene.mirrored()
        return [self._covered(scene, parts), self._covered(mirrored, [plane[:, ::-1] for plane in parts])]

    def _covered(self, scene: Scene, parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        restyle(self.covers, scene)
        self.covers.some(scene, np.nansum(scene.visibility[36:48]) > 3)
        free = 255 - scene.cover
        planes = [*(np.minimum(plane, free) for plane in parts), np.maximum(scene.known & scene.decided, scene.cover)]
        return cv2.merge([*cv2.split(self.spoiled(scene.image)), *planes]), label_row(scene)

    def _altered(self, image: np.ndarray) -> np.ndarray:
        """Return a background made new: few as they are, the networks would learn them by heart."""
        rng, chance = self.rng, self.rng.random(4)
        if chance[0] < 0.6:
            # Bent lines are those of cloth, limbs and hair.
            rows, columns = np.indices((SIDE, SIDE), np.float32)
            bends = [(self.covers.field(int(rng.integers(3, 9)), rng.uniform(4, 22)) - 1) for _ in range(2)]
            image = cv2.remap(image, columns + bends[0], rows + bends[1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        if chance[1] < 0.5:
            image = 255 - image if chance[1] < 0.2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        if chance[2] < 0.4:
            tint = np.float32([0.55, 0.72, 1]) ** rng.uniform(0.5, 1.4) * rng.uniform(0.6, 1.3)
            image = cv2.transform(image, np.outer(tint, np.full(3, 1 / 3)))
        if chance[3] < 0.6:
            image = blend(self.background(), image, cv2.convertScaleAbs(np.clip(self.covers.field(5, 9), 0, 1) * 255))
        return image

    def no_face(self) -> np.ndarray:
        """Return a (SIDE, SIDE, 3) picture with no face, often with something like one."""
        rng, draw = self.rng, self.rng.random()
        image = self.background()
        if rng.random() < 0.4:
            image = self._altered(image)
        if draw < 0.12:
            # Mirrored things have a face's symmetry.
            image[:, SIDE // 2 :] = image[:, SIDE // 2 - 1 :: -1]
        elif draw < 0.44:
            scene = self.photographed('whole' if draw < 0.22 else 'photo')[0]
            if draw < 0.22:
                # The back of a head: a head whose face is all hair.
                crown = scene.image[int(MIDDLE.imag - 0.62 * WINDOW) : int(MIDDLE.imag - 0.42 * WINDOW), 85:139]
                hair = cv2.resize(cv2.repeat(crown, 1, 2), (SIDE, SIDE))
                image = blend(scene.image, hair, cv2.blur(cv2.dilate(scene.face, np.ones((15, 15), np.uint8)), (9, 9)))
            elif draw < 0.27:
                # Pieces of a face, in the wrong places.
                pieces = [scene.image[y : y + 28, x : x + 28] for y, x in rng.integers(30, SIDE - 58, (64, 2))]
                image = cv2.blur(np.vstack([np.hstack(pieces[k : k + 8]) for k in range(0, 64, 8)]), (3, 3))
            else:
                scene.image = image
                for cover in rng.choice([self.covers.hand] * 4 + [self.covers.thing, self.covers.mask], 2):
                    cover(scene)
                image = scene.image
        elif 0.5 <= draw < 0.6:
            image = animal(self.covers, self._other_head())
        elif draw > 0.978:
            scene = replace(self._other_head())
            scene.image = self.covers.emblem(scene)
            if rng.random() < 0.4:
                self.covers.hand(scene)
            image = scene.image
        elif draw < 0.5:
            # A head that has turned away.
            while abs(yaw_and_pitch((scene := self.rendered(False, rng.uniform(128, 150))).rotation)[0]) < 120:
                pass
            image = scene.image
        return self.spoiled(np.ascontiguousarray(image))

    def spoiled(self, image: np.ndarray) -> np.ndarray:
        """Return a scene as a poor or distant camera might give it."""
        rng, chance = self.rng, self.rng.random(4)
        if chance[0] < 0.08:
            smear, reach = np.zeros((11, 11), np.float32), np.int32(rng.uniform(-4.9, 4.9, 2))
            cv2.line(smear, (5 - reach).tolist(), (5 + reach).tolist(), 1.0)
            image = cv2.filter2D(image, -1, smear / smear.sum())
        elif chance[0] < 0.12:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 4.5))
        if chance[1] < 0.25:
            side = int(SIDE * np.exp(rng.uniform(np.log(0.15), np.log(0.8))))
            image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
        if chance[2] < 0.2:
            noise = cv2.randn(np.empty(image.shape, np.int16), (0, 0, 0), (rng.uniform(1, 9),) * 3)
            image = cv2.add(image, noise, dtype=cv2.CV_8U)
        if chance[3] < 0.2:
            image = cv2.imdecode(
                cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 85))])[1], 1
            )
        return cv2.resize(image, (SIDE, SIDE))
