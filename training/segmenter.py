"""Runs Segment Anything 2.1, a teacher, on several views at once. Points are complex pixels of a view."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
import torch

_MODEL = 'facebook/sam2.1-hiera-tiny'
_INPUT = 1024
_MEAN = np.float32([0.485, 0.456, 0.406])
_DEVIATION = np.float32([0.229, 0.224, 0.225])
# Of the model's three answers, the first tends to be the whole head, and the last the face without its hair.
_SKIN_ANSWER = 2
# The model's time does not depend on what it sees, so its input is a grid of views with this many a side.
_GRID = 3
#: The views that are labelled at once, and the pixels along the side of each.
VIEWS = _GRID**2
VIEW = _INPUT // _GRID


class Segmenter:
    """Holds the model, which it downloads from Hugging Face."""

    def __init__(self) -> None:
        from transformers import Sam2Model

        self._model = Sam2Model.from_pretrained(_MODEL).eval()

    @torch.no_grad()
    def logits(self, views: Sequence[np.ndarray], prompts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the (VIEW, VIEW) logits of a face's skin in each BGR view.

        A prompt is the two corners of a box, and then points that lie on the face.
        """
        corners = [complex(k % _GRID, k // _GRID) * VIEW for k in range(len(views))]
        tiles = [np.s_[int(c.imag) : int(c.imag) + VIEW, int(c.real) : int(c.real) + VIEW] for c in corners]
        grid = np.zeros((_INPUT, _INPUT, 3), np.uint8)
        for tile, view in zip(tiles, views):
            grid[tile] = view
        pixels = torch.from_numpy((grid[..., ::-1] / np.float32(255) - _MEAN) / _DEVIATION).permute(2, 0, 1)
        places = torch.view_as_real(torch.tensor(np.add(prompts, np.c_[corners]), dtype=torch.complex64))[None]
        with torch.autocast('cpu', torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
            answers = self._model(
                pixel_values=pixels[None],
                input_boxes=places[:, :, :2].flatten(2),
                input_points=places[:, :, 2:],
                input_labels=torch.ones(places[:, :, 2:].shape[:3], dtype=torch.int64),
            ).pred_masks[0, :, _SKIN_ANSWER]
        return [cv2.resize(answer.float().numpy(), (_INPUT, _INPUT))[tile] for answer, tile in zip(answers, tiles)]
