"""How well a face's parts are seen."""

from __future__ import annotations

from face_rw.core.face import Face
from face_rw.core.scheme import PART_POINTS


def part_confidence(face: Face, part: str) -> float:
    """Return a part's confidence; for a face that has only landmarks, the mean of theirs."""
    if part in face.parts:
        return face.parts[part].confidence
    values = face.landmark_confidence[PART_POINTS[part]].tolist()
    return sum(values) / len(values)
