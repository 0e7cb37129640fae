"""Redraws a photographed face on a fitted 3D head: turned further, with another expression and gaze, all known."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core.scheme import EXPRESSIONS
from face_rw.depth.raster import rasterise
from face_rw.jit import kernel
from training import skin
from training.head_model import EYEBALLS, MOUTH, HeadModel
from training.places import Places
from training.scene import PER_MM, SIDE, Scene, blend, closure_of, upright, window_of

_FINE = 2 * SIDE
# Blendshapes that go together, after the FACS prototypes of the basic expressions, and speech.
_COMBINATIONS = (
    'mouthSmile cheekSquint cheekRaiser eyeSquint mouthUpperUp mouthLowerDown',
    'mouthSmile cheekSquint mouthDimple',
    'browInnerUp browOuterUp eyeWide jawOpen',
    'noseSneer browDown mouthUpperUp eyeSquint cheekSquint mouthShrugLower',
    'noseSneer browDown mouthUpperUp eyeSquint mouthLowerDown',
    'browDown eyeSquint mouthPress mouthShrugLower mouthRollUpper mouthRollLower',
    'browDown eyeWide eyeSquint mouthPress mouthRollLower',
    'browInnerUp browDown eyeWide mouthStretch mouthLowerDown jawOpen',
    'browInnerUp browDown mouthFrown mouthShrugLower',
    'jawOpen mouthFunnel mouthPucker',
    'jawOpen mouthLowerDown mouthUpperUp mouthStretch',
    '',
    '',
)
# The folds that a blendshape brings out in the skin, as lines through the right side of the teacher's mesh.
_FOLDS = {
    'browInnerUp': [[69, 108, 151], [66, 107, 9], [67, 109, 10]],
    'browOuterUp': [[68, 104, 69, 108], [54, 103, 67, 109]],
    'browDown': [[107, 55, 193], [108, 107, 55], [9, 8]],
    'noseSneer': [[168, 193, 245], [6, 122, 188], [245, 188, 174], [233, 114, 217], [198, 209, 142, 203]],
    'cheekSquint': [[226, 35, 143], [25, 31, 111], [228, 229, 230, 231, 232], [113, 124]],
    'mouthSmile': [[129, 203, 206, 216, 212]],
    'mouthUpperUp': [[209, 142, 203, 206]],
    'mouthFrown': [[57, 202, 210]],
    'mouthDimple': [[186, 57, 43]],
    'mouthShrugLower': [[18, 83, 182, 106], [200, 201, 194]],
}
_IRISES = np.array([[25, 35, 55], [30, 50, 85], [20, 22, 30], [35, 45, 65], [125, 105, 85], [75, 100, 90]])  # BGR
# Millimetres: from an eyeball's pivot to its iris and to its front, and the iris's radius.
_PIVOT_TO_IRIS = 10.5
_PIVOT_TO_FRONT = 13.0
_IRIS_RADIUS = 5.9
_IRIS_CENTRES = 468, 473


@kernel
def _normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the (n, 3) unit normals of a mesh's vertices."""
    out = np.zeros_like(vertices)
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        for k in range(3):
            i, j = (k + 1) % 3, (k + 2) % 3
            value = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j]) - (
                vertices[b, j] - vertices[a, j]
            ) * (vertices[c, i] - vertices[a, i])
            out[a, k] += value
            out[b, k] += value
            out[c, k] += value
    for v in range(len(out)):
        length = np.sqrt(out[v, 0] ** 2 + out[v, 1] ** 2 + out[v, 2] ** 2) + 1e-9
        for k in range(3):
            out[v, k] /= length
    return out


def random_expression(names: list[str], rng: np.random.Generator) -> np.ndarray:
    """Return weights for blendshapes of these names: a usual combination, and a few single muscles."""
    strength = rng.uniform(0.3, 1.1)
    amounts = {
        name: strength * rng.uniform(0.45, 1) * (rng.random() < 0.8) for name in rng.choice(_COMBINATIONS).split()
    }
    for name in rng.choice([*EXPRESSIONS, 'jawLeft', 'jawRight', 'mouthLeft', 'mouthRight'], rng.integers(3)):
        amounts[name] = rng.uniform(0.2, 1)
    amounts['eyeBlink'] = 0
    amounts['mouthClose'] = min(amounts.get('mouthClose', 0), amounts.get('jawOpen', 0))
    for name in ('mouthRollUpper', 'mouthRollLower', 'mouthShrugUpper', 'cheekRaiser'):
        amounts[name] = 0.6 * amounts.get(name, 0)
    lean = rng.normal(0, 0.5 if rng.random() < 0.12 else 0.07)
    sides = {'L': 1 - max(lean, 0), 'R': 1 + min(lean, 0), '': 1}
    return np.clip([amounts.get(n.partition('_')[0], 0) * sides[n.partition('_')[2]] for n in names], 0, 1)


def _random_gaze(rotation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a gaze in the head's frame. Often it is at the camera, if the eyes can turn so far."""
    toward = -rotation[2] + np.r_[rng.normal(0, 0.03, 2), 0]
    if rng.random() > 0.3 or toward[2] > -0.72:
        toward = np.r_[np.clip(rng.normal(0, [0.33, 0.22]), [-0.85, -0.5], [0.85, 0.6]), -1]
    return toward / np.linalg.norm(toward)


def _teeth(lips: np.ndarray, drop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and triangles of two rows of teeth behind shut lips, the lower one moved by the jaw."""
    turn = np.linspace(-1.35, 1.35, 13)
    arch = lips + np.c_[23 * np.sin(turn), -1.5 * turn**2, 7 + 26 * (1 - np.cos(turn))]
    rows = [arch + [0, -11, 0], arch + [0, 1.5, 0], arch + drop + [0, 1, 2.5], arch + drop + [0, 12, 2.5]]
    first = np.r_[0:12, 26:38][:, None]
    return np.concatenate(rows), np.r_[first + [0, 1, 13], first + [1, 14, 13]]


class Renderer:
    """Redraws scenes."""

    def __init__(self, model: HeadModel, places: Places, twin: np.ndarray) -> None:
        self.model, self.places, self._twin = model, places, twin
        self._eyes = [np.nonzero(model.part == part)[0] for part in EYEBALLS]
        kinds = np.array([[n.partition('_')[0] == kind for kind in EXPRESSIONS] for n in model.blendshape_names])
        self._both_sides = kinds / kinds.sum(0)
        # People lower their brows further than the model does.
        self._reach = np.where(kinds[:, EXPRESSIONS.index('browDown')], 1.5, 1)
        # Millimetres; more on the crown, which the teacher's points do not place.
        self._inset = 3.5 + 14 * np.clip((-model.mean[:, 1:2] - 70) / 50, 0, 1)

    def _lids(self, weights: np.ndarray, gaps: np.ndarray, gaze: np.ndarray, rng: np.random.Generator) -> None:
        """Let the lids follow the gaze, and sometimes blink or wink. ``gaps`` are the mm between them before."""
        model, names = self.model, self.model.blendshape_names
        shut = np.full(2, min(rng.uniform(0.2, 1.5), 1) * (rng.random() < 0.2))
        shut[rng.integers(2)] *= rng.random() < 0.7
        for side, lids, gap, amount in zip('RL', ([145, 159], [374, 386]), gaps, shut):
            weights[names.index(f'eyeLookDown_{side}')] = np.clip(gaze[1] * 1.6, 0, 1)
            weights[names.index(f'eyeLookUp_{side}')] = np.clip(-gaze[1] * 1.6, 0, 1)
            opens = model.blendshapes[:, model.vertices[lids], 1] @ [1, -1]
            blink = names.index(f'eyeBlink_{side}')
            weights[blink] = amount * max(gap + weights @ opens, 0) / -opens[blink]

    def _folded(self, image: np.ndarray, mesh: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a picture with the folds of an expression drawn in."""
        folds, depth = np.zeros(image.shape[:2], np.uint8), rng.uniform(15, 110)
        for name, lines in _FOLDS.items():
            for line in lines * bool(weight := weights[EXPRESSIONS.index(name)]):
                for side in (line, self._twin[line]):
                    path = 2 * mesh[side, :2] + 0.5 + rng.normal(0, 0.9, (len(line), 2))
                    level = depth * weight * rng.uniform(0.4, 1)
                    cv2.polylines(folds, [np.int32(path * 8)], False, level, 2, cv2.LINE_AA, 3)
        return blend(image, image // 4, cv2.GaussianBlur(folds, (0, 0), rng.uniform(1, 2.2)))

    def render(
        self, source: Scene, mesh: np.ndarray, turn: np.ndarray, act: bool, rng: np.random.Generator
    ) -> tuple[Scene, np.ndarray]:
        """Return a scene, whose (478, 3) mesh is given, with its head turned by a (3, 3) rotation; and the head's mask.

        With ``act``, a calm face gets an expression, and drawn eyes and teeth.
        """
        model = self.model
        fit = model.fit(mesh)
        rest, rotation = model.posed(fit), turn @ fit.rotation
        # The head is pulled onto the teacher's points, so that the photo's lids and lips lie on its own.
        misses = (mesh[:468] - rest[model.vertices]) * np.float32([1, 1, 0])
        rest += model.spread @ misses
        for eye, corners in zip(self._eyes, ([33, 133], [263, 362])):
            rest[eye] += misses[corners].mean(0) + fit.rotation[:, 2] * 2 * fit.scale
        mesh = np.r_[rest[model.vertices], np.c_[mesh[468:, :2], np.repeat(rest[model.vertices[[159, 386]], 2], 5)]]
        weights, gaze = np.zeros(len(model.blendshapes)), _random_gaze(rotation, rng)
        if act:
            weights = random_expression(model.blendshape_names, rng)
            self._lids(weights, (mesh[[145, 374]] - mesh[[159, 386]]) @ fit.rotation[:, 1] / fit.scale, gaze, rng)
        used, to_pixels = np.nonzero(weights)[0], np.float32(fit.scale * fit.rotation.T)
        moves = np.tensordot(np.float32((weights * self._reach)[used]), model.blendshapes[used], 1)
        head = rest + moves @ to_pixels
        acted = np.r_[head[model.vertices], mesh[468:]]
        pivots = np.array([rest[eye][model.mean[eye, 2].argmin()] for eye in self._eyes])
        pivots += fit.rotation[:, 2] * _PIVOT_TO_FRONT * fit.scale
        if act:
            acted[list(_IRIS_CENTRES)] = pivots + _PIVOT_TO_IRIS * gaze @ to_pixels
        placed = upright(*window_of(acted @ turn.T, self.places))
        linear, shift = placed[:, :3] @ turn, placed[:, 3]
        rotation = placed[:, :3] / placed[2, 2] @ rotation

        # Each vertex: place, depth, where the photo shows it, shade, and what it is (1 eye, -1 mouth, -2 teeth).
        normals, before = _normals(head, model.triangles), _normals(rest, model.triangles)
        light = np.r_[rng.normal(0, 0.8), rng.normal(-0.3, 0.5), -1] @ turn
        shade = 1 + rng.uniform(0, 0.55) * (np.maximum(normals @ (light / np.linalg.norm(light)), -0.1) - 0.6)
        shade *= 1 + (normals - before) @ (fit.rotation @ [0, -0.6, -0.4])
        # At the photo's silhouette the colour is taken from a little inside, lest the background be painted on.
        seen_at = rest[:, :2] - self._inset * fit.scale * before[:, :2] * np.clip(1 + 2.5 * before[:, 2:], 0, 1)
        kind = np.isin(model.part, EYEBALLS) - 1.0 * (model.part == MOUTH)
        teeth, tooth_triangles = _teeth(np.zeros(3), moves[model.vertices[152]] * 0.72)
        teeth = teeth @ to_pixels + mesh[13] + fit.rotation[:, 1] * 1.5 * (not act) * fit.scale
        vertices = np.r_[
            np.c_[head, seen_at, shade, kind],
            np.c_[teeth, teeth[:, :2], np.tile(np.hanning(17)[2:-2], 4), np.full(52, -2)],
        ]
        vertices[:, :3] = vertices[:, :3] @ linear.T + shift
        vertices[:, [0, 1, 3, 4]] = 2 * vertices[:, [0, 1, 3, 4]] + 0.5

        # Hair and all else about the head lie on a sheet through its middle.
        sheet = linear[:2, :2], linear[:2, 2] * (mesh[[234, 454], 2].mean() + 10 * fit.scale) + shift[:2]
        back = np.linalg.inv(sheet[0])
        planes = np.empty((_FINE, _FINE, 5), np.float32)
        steps = np.arange(_FINE, dtype=np.float32)
        start = 0.5 - back @ (2 * sheet[1] + 0.5)
        planes[:] = np.inf, 0, 0, 1, 0
        for k in range(2):
            planes[..., 1 + k] = np.add.outer(np.float32(back[k, 1]) * steps, np.float32(back[k, 0] * steps + start[k]))
        rasterise(np.float32(vertices), np.r_[model.triangles, tooth_triangles + len(head)].astype(np.int32), planes)
        depth, u, v, shade, kind = cv2.split(planes)
        expression = np.minimum(weights @ self._both_sides, 1)
        texture = self._folded(
            cv2.resize(source.image, (_FINE,) * 2, interpolation=cv2.INTER_CUBIC), mesh, expression, rng
        )
        image = cv2.remap(texture, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        acted = acted @ linear.T + shift
        if act:
            skin_level = (
                np.median(source.image[source.face > 200][::37], 0) if source.face.max() > 200 else np.full(3, 99)
            )
            _draw_mouth(image, kind, skin_level, rng)
            _draw_eyes(image, kind, 2 * acted[list(_IRIS_CENTRES), :2] + 0.5, rotation @ gaze, skin_level, rng)
        image = cv2.multiply(image, cv2.merge([shade] * 3), dtype=cv2.CV_8U)

        def coarse(plane: np.ndarray) -> np.ndarray:
            return cv2.resize(plane, (SIDE, SIDE), interpolation=cv2.INTER_AREA)

        drawn, points = coarse(np.isfinite(depth) * np.uint8(255)), self.places.points(acted)
        u, v = ((coarse(plane) - 0.5) / 2 for plane in (u, v))
        face, known, decided = (
            cv2.remap(plane, u, v, cv2.INTER_LINEAR) for plane in (source.face, source.known, source.decided)
        )
        face = np.maximum(face, skin.polygon(skin.hull(points[27:68]), SIDE))
        face = np.minimum.reduce([face, drawn, skin.face_region(points, SIDE, 1.0)])
        visibility = np.where(model.in_view(rotation), np.where(np.isnan(source.visibility), np.nan, 1.0), 0.0)
        scene = Scene(
            coarse(image), known | ~drawn, face, decided | ~drawn, points, rotation, visibility, closure_of(acted)
        )
        scene.expression, scene.expression_weight = source.expression, source.expression_weight
        if act:
            # The teacher's weights for the calm face are mostly its build, so they count for little.
            scene.expression = np.minimum(expression + 0.3 * source.expression, 1)
            scene.expression[EXPRESSIONS.index('eyeBlink')] = scene.closure.mean()
            scene.expression_weight = np.ones(len(EXPRESSIONS))
            scene.gaze, scene.gaze_weight = rotation @ gaze, 1.0
        return scene, drawn


def _draw_mouth(image: np.ndarray, kind: np.ndarray, skin_level: np.ndarray, rng: np.random.Generator) -> None:
    light = np.clip(skin_level.max(), 50, 200)
    image[kind < -0.35] = np.array([0.2, 0.18, 0.38]) * light * rng.uniform(0.3, 1.2)
    image[kind < -1.5] = np.minimum(np.array([0.8, 0.9, 1]) * (light + 25) * rng.uniform(0.6, 1.1), 255)


def _draw_eyes(
    image: np.ndarray,
    kind: np.ndarray,
    irises: np.ndarray,
    gaze: np.ndarray,
    skin_level: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Paint the eyeballs where they show: a white, and an iris and pupil on a disc that faces along the gaze."""
    row, column = np.nonzero(kind > 0.5)
    offsets = (np.c_[column, row][:, None] - irises) / (2 * PER_MM)
    x, y = offsets[np.arange(len(row)), (offsets**2).sum(2).argmin(1)].T
    radius = np.sqrt(x**2 + y**2 + ((x * gaze[0] + y * gaze[1]) / min(gaze[2], -0.35)) ** 2)[:, None]
    radius /= _IRIS_RADIUS * rng.uniform(0.92, 1.12)
    light = np.clip(skin_level.max() + 20, 70, 225) * rng.uniform(0.65, 1.05)
    white = light * (0.65 + 0.35 * (skin_level + 1) / (skin_level.max() + 1)) * np.clip(1.15 - 0.13 * radius, 0.6, 1)
    iris = _IRISES[rng.integers(len(_IRISES))] * rng.uniform(0.6, 1.3) * light / 170 * (1.1 - 0.45 * radius**4)
    iris *= np.clip((radius - rng.uniform(0.22, 0.55)) * 8 + 0.6, 0.2, 1)
    colour = iris + (white - iris) * np.clip((radius - 1) * 7 + 0.5, 0, 1) if len(row) else white
    colour = np.where(radius > 1.08, white, colour)
    spot = rng.normal(0, 1.5, 2) - 2.5 * gaze[:2]
    colour += rng.uniform(0, 220) * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / rng.uniform(0.3, 1.2))[:, None]
    # The upper lid and its lashes shade the eye.
    lid = cv2.blur(np.roll(kind > 0.5, 2, 0).view(np.uint8) * np.uint8(255), (5, 5))[row, column, None] / 255
    image[row, column] = np.clip(colour * (1 - rng.uniform(0.45, 0.9) * (1 - lid)), 0, 255)
