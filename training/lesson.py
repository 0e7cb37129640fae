"""One step's losses for all the image networks, which share each batch of scenes."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from face_rw.core.scheme import POINTS
from face_rw.image import layout
from training import views
from training.labels import BROWS, EYES_AND_MOUTH, FACE, KNOWN, LABELS, NOSE
from training.scene import WINDOW
from training.store import Store
from training.views import cut, exposed, normal, sometimes, standardised, uniform

# How much each loss counts. Those of points are per cent of a window.
_WORTH = {
    'points': 100,
    'errors': 0.2,
    'expression': 8,
    'masks': 8,
    'visibility': 2.5,
    'rotation': 4,
    'window': 8,
    'face': 2,
    'gaze': 14,
    'closure': 1,
}
# The share of a quick network's target that is the thorough one's answer, which has less of the labels' noise.
_DISTILLED = 0.65
# A window on a face's scene is no face while it is smaller than this share of the face's own.
_PART_OF_A_FACE = 0.42

Targets = dict[str, tuple[Tensor, Tensor]]


def _complex(pairs: Tensor) -> Tensor:
    return torch.complex(pairs[..., 0], pairs[..., 1])


def _shifted(like: Tensor, spread: float | Tensor) -> Tensor:
    return torch.complex(normal(like, spread), normal(like, spread))


def _unturned(vectors: Tensor, axis: Tensor) -> Tensor:
    """Return (n, 3, m) columns as they lie in a window with this axis."""
    flat = torch.complex(vectors[:, 0], vectors[:, 1]) * (axis.abs() / axis)[:, None]
    return torch.stack([flat.real, flat.imag, vectors[:, 2]], 1)


def _length(differences: Tensor) -> Tensor:
    return (differences.square().sum(-1) + 1e-7).sqrt()


def fine_logits(cells: Tensor, side: int) -> Tensor:
    """Return (n, masks, side, side) logits from a network's coarse ones."""
    cells = cells.permute(0, 3, 1, 2)
    cells = functional.pixel_shuffle(cells, 2) if side == layout.CLOSE_UP else cells
    # Bilinear, as two products: a GPU is slow at enlarging many small planes.
    enlarge = functional.interpolate(torch.eye(cells.shape[2], device=cells.device)[None], side, mode='linear')[0]
    return enlarge.T @ cells @ enlarge


def _losses(out: dict[str, Tensor], targets: Targets, taught: dict[str, Tensor] | None) -> dict[str, Tensor]:
    """Return the weighted mean loss of each named output."""
    losses = {}
    for name, (target, weight) in targets.items():
        value, own = out[name][: len(target)], name in ('points', 'rotation', 'window', 'gaze')
        if name == 'points':
            value = value.unflatten(1, (-1, 2))
            errors = out['errors'][: len(target)]
            distance = _length(value.detach() - target)[:, : errors.shape[1]]
            losses['errors'] = (errors + 5 + distance * (-errors.clamp(min=-7)).exp()).mean()
        if taught:
            answer = taught[name][: len(target)].detach().reshape(target.shape)
            target = torch.lerp(target, answer if own else answer.sigmoid(), _DISTILLED)
        if name == 'window':
            loss = (value - target).abs()
        else:
            loss = (
                _length(value - target)
                if own
                else functional.binary_cross_entropy_with_logits(value, target, reduction='none')
            )
        losses[name] = (loss * weight).mean()
    return {name: _WORTH[name] * loss for name, loss in losses.items()}


class Lesson:
    """Gives the losses of a random batch. ``inputs`` keeps what each network last saw, to calibrate its rounding."""

    def __init__(self, networks: nn.ModuleDict, store: Store, count: int, device: str) -> None:
        self.networks, self.store, self.count, self.inputs = networks, store, count, {}
        self._targets: dict[str, tuple[dict[str, slice], Targets]] = {}
        self._views = [
            torch.tensor(view, device=device)
            for view in (layout.RIGHT_EYE_VIEW, layout.LEFT_EYE_VIEW, layout.MOUTH_VIEW)
        ]
        # The landmarks count for more than the contours' points, and the forehead, which has no edge, least.
        worth = np.r_[np.full(70, 1.4), np.full(11, 0.3), np.full(layout.PRIOR_POINTS - 81, 0.6)]
        self._worth = torch.tensor(worth, dtype=torch.float32, device=device)
        self._mirror = torch.tensor([-1.0, 1, 1], device=device)

    def __call__(self) -> dict[str, Tensor]:
        """Return the named losses."""
        planes, rows = self.store.batch(self.count, 'faces', 'labels')
        scenes, labels = planes.permute(0, 3, 1, 2).float(), {name: rows[:, run] for name, run in LABELS.items()}
        labels['points'] = _complex(labels['points'].unflatten(1, (-1, 2)))
        # What is nearly all covered is neither a face nor a mistake.
        labels['face'] = (labels['visibility'].mean(1) * 8 - 1).clamp(0, 1)
        losses, look_alikes = self._detector(scenes[:, :3], labels['face'])
        return {**losses, **self._face(scenes, labels, look_alikes), **self._close_ups(scenes, labels)}

    @torch.no_grad()
    def start_from_means(self) -> None:
        """Let untrained networks answer with a batch's mean shape, turn and gaze."""
        self()
        for part, (outputs, targets) in self._targets.items():
            for network in (self.networks[f'{kind}_{part}'] for kind in ('thorough', 'quick')):
                index = [layer.relu for layer in network.layers].index(False)
                bias, scale = network.convolutions[index].bias, getattr(network, f'scale{index}')
                for name in {'points', 'rotation', 'gaze'} & set(targets):
                    bias[outputs[name]] = targets[name][0].mean(0).flatten() / scale[outputs[name]]

    def _run(self, name: str, windows: Tensor) -> list[Tensor]:
        self.inputs[name] = windows
        return self.networks[name](windows)

    def _detector(self, scenes: Tensor, weight: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Return the losses of the detector's two networks, and the crops of the non-faces that fooled them most."""
        count, quarter = self.count, self.count // 4
        others = torch.cat(
            [scenes[:quarter], self.store.batch(count - quarter, 'empty')[0].permute(0, 3, 1, 2).float()]
        )
        on_face = torch.arange(count, device=scenes.device) < quarter
        # A tile of each scene with no face, and of a few faces from too near.
        side = layout.PROPOSAL_WINDOW + 6 * layout.PROPOSAL_STRIDE
        step = torch.where(on_face, uniform(others, 0.8, 1.9), uniform(others, 1.6, 4.8)) / WINDOW
        step = torch.polar(step, sometimes(others, 0.6, normal(others, 0.1), uniform(others, 0, 2 * math.pi)))
        middle = _shifted(others, torch.where(on_face, 0.25, 0.08))
        tiles = views.logarithm(exposed(cut(others, middle, step * side, side, 2)))
        cells = self.networks['proposal'](tiles)[0].flatten(1, 2)
        best = cells[..., 0].argmax(1)
        place = torch.complex((best % 7).float() - 3, (best // 7).float() - 3) * layout.PROPOSAL_STRIDE
        window = middle + step * place, step * layout.PROPOSAL_FACE

        def moved(window: tuple[Tensor, Tensor], out: Tensor) -> tuple[Tensor, Tensor]:
            (centre, axis), out = window, out.detach()
            new = axis * torch.polar(out[:, 3].clamp(-0.5, 0.5).exp(), torch.atan2(out[:, 5], out[:, 4]))
            small = torch.where(on_face, (_PART_OF_A_FACE / new.abs()).clamp(max=1), 1.0)
            return centre + axis * _complex(out[:, 1:3].clamp(-0.3, 0.3)), new * small

        window = moved(window, cells.gather(1, best[:, None, None].expand(-1, 1, 6))[:, 0])
        losses = {}
        for name, side, span, shift, zoom, upright in (
            ('proposal', layout.PROPOSAL_WINDOW, layout.PROPOSAL_WINDOW / layout.PROPOSAL_FACE, 0.11, 0.4, 0.62),
            ('glance', layout.VERIFIER_CROP, layout.VERIFIER_SPAN, 0.15, 0.3, 0.75),
        ):
            roll = sometimes(scenes, upright, normal(scenes, 0.27), uniform(scenes, -math.pi, math.pi))
            zoom, offset = (
                uniform(scenes, -zoom, zoom),
                torch.complex(*(uniform(scenes, -shift, shift) for _ in range(2))),
            )
            axis = torch.polar((-zoom).exp(), -roll)
            faces = cut(scenes, -offset * axis, axis * span, side, 2)
            if name == 'proposal':
                faces = views.logarithm(exposed(faces))
                out = self.networks[name](faces)[0][:, 0, 0]
                self.inputs[name] = torch.cat([faces, tiles[:, :side, :side]])
                false = 1.5 * functional.softplus(cells[..., 0].flatten().topk(count).values).mean()
                false = false + 3 * functional.softplus(cells[..., 0]).mean()
            else:
                both = torch.cat([faces, cut(others, window[0], window[1] * span, side, 2)])
                out, mistakes = self._run(name, standardised(exposed(both)))[0].split(count)
                false = 3 * functional.softplus(mistakes[:, 0]).mean()
            target = torch.stack([offset.real, offset.imag, zoom, roll.cos(), roll.sin()], 1)
            error = (out[:, 1:] - target).abs()
            losses[f'{name} missed'], losses[f'{name} false'] = (functional.softplus(-out[:, 0]) * weight).mean(), false
            losses[f'{name} window'] = (
                (3 * error[:, :2].sum(1) + 2 * error[:, 2] + 0.5 * error[:, 3:].sum(1)) * weight
            ).mean()
        worst, (centre, axis) = mistakes[:, 0].topk(count // 5).indices, moved(window, mistakes)
        return losses, cut(others[worst], centre[worst], axis[worst], layout.CROP)

    def _both(self, part: str, crops: Tensor, outputs: dict[str, slice], targets: Targets) -> dict[str, Tensor]:
        """Return the losses of a part's thorough and quick network."""
        windows, losses, taught = standardised(exposed(crops)), {}, None
        self._targets[part] = outputs, targets
        for kind in ('thorough', 'quick'):
            row, cells = self._run(f'{kind}_{part}', windows)
            out = {name: row[:, run] for name, run in outputs.items()} | {'masks': fine_logits(cells, crops.shape[2])}
            losses |= {f'{kind[0]}{part[0]} {name}': loss for name, loss in _losses(out, targets, taught).items()}
            taught = out
        return losses

    def _face(self, scenes: Tensor, labels: dict[str, Tensor], look_alikes: Tensor) -> dict[str, Tensor]:
        # Mostly the window is as good as tracking makes it; sometimes as poor as after a sudden move.
        off = sometimes(scenes, 0.68, 1.0, 3.3)
        centre, zoom, roll = _shifted(scenes, 0.022 * off), normal(scenes, 0.045 * off), normal(scenes, 0.07 * off**1.4)
        axis = torch.polar(zoom.exp(), roll)
        crops, back = cut(scenes, centre, axis, layout.CROP), -centre / axis
        masks, known = crops[:, FACE : NOSE + 1] / 255, crops[:, KNOWN : KNOWN + 1] / 255
        # A window half off a face, as on its hair, is no face either, though it looks like one behind a neighbour.
        few = scenes[: self.count // 12, :3]
        aside = torch.polar(
            uniform(few, 0.42, 0.75), sometimes(few, 0.6, normal(few, 0.5), normal(few, 3)) - math.pi / 2
        )
        turned = torch.polar(normal(few, 0.2).exp(), normal(few, 0.5))
        look_alikes = torch.cat([look_alikes, cut(few, aside, turned, layout.CROP)])
        is_face = functional.pad(torch.ones_like(zoom), (0, len(look_alikes)))[:, None]
        targets = {
            'points': (
                torch.view_as_real((labels['points'] - centre[:, None]) / axis[:, None]),
                labels['point_weight'] * self._worth,
            ),
            'expression': (labels['expression'], labels['expression_weight']),
            'visibility': (labels['visibility'], labels['visibility_weight']),
            'rotation': (
                _unturned(labels['rotation'].unflatten(1, (3, 3)), axis).flatten(1),
                labels['pose_weight'][:, 0],
            ),
            'window': (torch.stack([back.real, back.imag, -zoom, -roll], 1), labels['pose_weight']),
            'face': (is_face, functional.pad(labels['face'], (0, len(look_alikes)), value=3.0)[:, None]),
            'masks': (masks, known),
        }
        return self._both('face', torch.cat([crops[:, :3], look_alikes]), layout.FACE_OUTPUTS, targets)

    def _close_up(self, scenes: Tensor, labels: dict[str, Tensor], which: int) -> tuple[Tensor, Targets]:
        """Return the crops and targets of the right eye (0), the left eye, mirrored (1), or the mouth (2)."""
        view, mirrored, off = self._views[which], which == 1, sometimes(scenes, 0.8, 1.0, 2.2)
        points = labels['points'][:, view]
        axis = torch.polar(normal(scenes, 0.05 * off).exp(), normal(scenes, 0.06 * off))
        axis = axis * (layout.MOUTH_SPAN if which == 2 else layout.EYE_SPAN)
        centre = points.mean(1) + axis * _shifted(scenes, 0.025 * off)
        crops = cut(scenes, centre, axis, layout.CLOSE_UP, mirrored=mirrored)
        flip = self._mirror if mirrored else self._mirror.abs()
        first = 48 if which == 2 else 36 + 6 * which
        seen = labels['visibility'][:, first : POINTS if which == 2 else first + 6].mean(1, keepdim=True)
        targets = {
            'points': (
                torch.view_as_real((points - centre[:, None]) / axis[:, None]) * flip[:2],
                0.9 * labels['point_weight'][:, view],
            ),
            'expression': (labels['expression'], labels['expression_weight'] * seen),
            'masks': (crops[:, EYES_AND_MOUTH if which == 2 else BROWS : KNOWN] / 255, 1.5 * crops[:, KNOWN:] / 255),
        }
        if which < 2:
            closure = labels['closure'][:, which, None]
            gaze = _unturned(labels['gaze'][..., None], axis)[..., 0] * flip
            targets['gaze'] = gaze, (labels['gaze_weight'] * seen * (closure < 0.75))[:, 0]
            targets['closure'] = closure.clamp(min=0), seen * (closure >= 0)
        return crops[:, :3], targets

    def _close_ups(self, scenes: Tensor, labels: dict[str, Tensor]) -> dict[str, Tensor]:
        (right, rights), (left, lefts), (mouth, mouths) = (self._close_up(scenes, labels, which) for which in range(3))
        eyes = {name: tuple(map(torch.cat, zip(rights[name], lefts[name]))) for name in rights}
        return {
            **self._both('eye', torch.cat([right, left]), layout.EYE_OUTPUTS, eyes),
            **self._both('mouth', mouth, layout.MOUTH_OUTPUTS, mouths),
        }
