"""The largest inputs that are accepted. They are checked before anything is allocated."""

from __future__ import annotations

#: Pixels along an image's side: above 8K video.
MAX_SIDE = 16_384
#: Pixels in an image: above a 100-megapixel photo.
MAX_PIXELS = 128_000_000
#: Points in a cloud.
MAX_POINTS = 12_000_000
#: Faces in one table.
MAX_FACES = 1000


def check_image_size(height: int, width: int) -> None:
    """Raise ValueError for an image that is empty or too large."""
    if height < 1 or width < 1:
        raise ValueError(f'the image is empty ({width}×{height})')
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        raise ValueError(
            f'a {width}×{height} image is past the limit of {MAX_SIDE:,} pixels a side and {MAX_PIXELS:,} in all'
        )


def check_point_count(count: int) -> None:
    """Raise ValueError for a cloud that is too large."""
    if count > MAX_POINTS:
        raise ValueError(f'a cloud of {count:,} points is past the limit of {MAX_POINTS:,}')
