"""Works out what a bag's topics hold, and which belong to one camera."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from face_rw.io.bags import Bag
from face_rw.io.image_messages import depth_of

IMAGES = 'sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage'
CLOUD, CAMERA_INFO, TRANSFORMS = 'sensor_msgs/msg/PointCloud2', 'sensor_msgs/msg/CameraInfo', 'tf2_msgs/msg/TFMessage'
# The words by which drivers name their streams.
_DEPTH_WORDS = {'depth', 'range', 'distance'}
_LIGHT_WORDS = {'ir', 'nir', 'infra', 'infrared', 'amplitude', 'intensity', 'gray', 'grey', 'mono', 'thermal'}
_COLOUR_WORDS = {'color', 'colour', 'rgb'}
# Three in four pairs of neighbouring depths differ by less than this share. Light has more texture and noise.
_SMOOTH = 0.015
# In millimetres, a middling value that is farther than depth cameras see. Thermal cameras give such.
_FARTHEST = 20_000
# A topic is judged by the first of this many messages that can be read.
_SAMPLED_MESSAGES = 40
_OWN_OUTPUT = re.compile(
    r'/humans/.*|.*/(labels|image_annotated|landmarks|parts/\w+|appearance|landmarks_3d|face_ranges|curvature|surface'
    r'|shape|mesh|events)(/compressed)?'
)


def is_own_output(topic: str, message: Any = None) -> bool:
    """Return whether a topic is one that the nodes publish: by its name, or by the fields of one of its messages."""
    fields = getattr(message, 'fields', ())
    return bool(_OWN_OUTPUT.fullmatch(topic)) or any(field.name in ('face_id', 'shape_index') for field in fields)


def choose(
    bag: Bag,
    note: Callable[[str], object],
    topics: Sequence[str] | None = None,
    image_topics: Sequence[str] | None = None,
    depth_topics: Sequence[str] | None = None,
) -> dict[str, bool]:
    """Return the topics of a bag to read, and whether each holds depth, as a cloud does.

    They are the topics that are named, or else those of all cameras. ``note`` is told of each guess.
    """
    usable = bag.topics_of(*IMAGES, CLOUD)
    names = {topic.lstrip('/'): topic for topic in usable}
    given = ((None, topics), (False, image_topics), (True, depth_topics))
    asked = {name.lstrip('/'): is_depth for is_depth, each in given for name in each or ()}
    lacking = [f'/{name}' for name in asked if name not in names]
    chosen = {}
    for topic in [] if lacking else [names[name] for name in asked] or usable:
        message = next(bag.first(topic, _SAMPLED_MESSAGES), None)
        is_depth = asked.get(topic.lstrip('/'))
        if not asked and is_own_output(topic, message):
            continue
        if bag.types[topic] == CLOUD:
            is_depth = True
        elif is_depth is None and message is not None:
            is_depth, certain = holds_depth(topic, message)
            if not certain:
                taken, other = ('depth', '--image-topic') if is_depth else ('infrared', '--depth-topic')
                note(f'{topic} is 16-bit grey and looks like {taken}; if it is not, name it with {other}')
        chosen[topic] = bool(is_depth)
    if not chosen:
        raise ValueError(
            f'the bag lacks {" and ".join(lacking) or "images and clouds of a camera"}; '
            f'its images and clouds: {", ".join(usable) or "none"}'
        )
    return chosen


def _words(topic: str) -> list[str]:
    # In aligned_depth_to_color and rgb_to_depth, the last word names only the frame.
    # And a device lends its name to all of its streams.
    plain = re.sub('([a-z])([A-Z])', r'\1_\2', topic).lower()
    return re.findall('[a-z]+', re.sub('_to_[a-z]+|depth_?(cam|sensor)', '', plain))


def holds_depth(topic: str, message: Any) -> tuple[bool, bool]:
    """Return whether an image topic is depth, and whether that is certain.

    16-bit grey is depth or infrared under any encoding. The last telling word of the topic decides; failing that, the
    pixels of a message do, which is not certain.
    """
    try:
        values = depth_of(message)
    except ValueError:
        label = getattr(message, 'encoding', getattr(message, 'format', '')).lower()
        return label == '32fc1' or 'compresseddepth' in label, True
    for word in reversed(_words(topic)):
        if word in _DEPTH_WORDS | _LIGHT_WORDS:
            return word in _DEPTH_WORDS, True
    if values.dtype.kind == 'f' or 'compressedDepth' in getattr(message, 'format', ''):
        return True, True
    return looks_like_depth(values), False


def looks_like_depth(values: np.ndarray) -> bool:
    """Return whether (h, w) 16-bit pixels are as smooth and as near as depth in millimetres is."""
    rows = values[:: len(values) // 60 + 1].astype(float)
    left, right = rows[:, :-1], rows[:, 1:]
    valid = (left > 0) & (right > 0)
    if not valid.any():
        return True
    roughness = np.percentile(np.abs(left - right)[valid] / left[valid], 75)
    return bool(roughness < _SMOOTH and np.median(left[valid]) < _FARTHEST)


def camera_info_for(topic: str, described: Collection[str]) -> str:
    """Return the camera_info topic that goes with an image's, or the usual name if the bag has none."""
    base = re.sub('/(compressed|compressedDepth)$', '', topic)
    own, beside = f'{base}_camera_info', f'{base.rpartition("/")[0]}/camera_info'
    return next((name for name in (own, f'{base}/camera_info') if name in described), beside)


def colour_for(depth_topic: str, image_topics: Sequence[str]) -> str | None:
    """Return the image topic of the same device as a depth topic: a colour one, and of those the nearest by name."""

    def kinship(topic: str) -> tuple[int, bool, int]:
        shared = os.path.commonprefix([topic.split('/'), depth_topic.split('/')])  # type: ignore[type-var]
        device = [part for part in shared if part not in _DEPTH_WORDS]
        return len(device), not _LIGHT_WORDS & set(_words(topic)), len(_COLOUR_WORDS & set(_words(topic)))

    return max(image_topics, key=kinship, default=None)
