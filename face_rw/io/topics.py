"""Works out what a bag's topics hold, and which belong to one camera."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from face_rw.io.bags import CLOUD, Bag
from face_rw.io.image_messages import depth_of, picture_of

IMAGES = 'sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage'
CAMERA_INFO = 'sensor_msgs/msg/CameraInfo'
TRANSFORMS = 'tf2_msgs/msg/TFMessage'
# The transports that send a video stream, which is not decoded.
_VIDEO_PACKETS = (
    'theora_image_transport/msg/Packet',
    'ffmpeg_image_transport_msgs/msg/FFMPEGPacket',
    'foxglove_msgs/msg/CompressedVideo',
)
# What image_transport and point_cloud_transport add to a topic's name, from the most faithful to the least.
_TRANSPORTS = (
    *('zstd', 'zlib', 'compressedDepth', 'compressed'),
    *('avif', 'draco', 'cloudini', 'theora', 'ffmpeg', 'foxglove', 'svtav1', 'h264', 'h265'),
)
# A transport is as complete as the fullest one if it lacks no more than this share of its messages, or this number.
_MAX_MISSING_SHARE = 0.02
_MAX_MISSING = 2

# The words by which drivers name their streams.
_DEPTH_WORDS = {'depth', 'range', 'distance'}
_LIGHT_WORDS = {'ir', 'nir', 'infra', 'infrared', 'amplitude', 'intensity', 'gray', 'grey', 'mono', 'thermal'}
_COLOUR_WORDS = {'color', 'colour', 'rgb'}
_BY_PRODUCT_WORDS = {'confidence', 'disparity'}
# Three in four pairs of neighbouring depths differ by less than this share. Light has more texture and noise.
_MAX_DEPTH_ROUGHNESS = 0.015
# In millimetres, a median that is farther than depth cameras see. Thermal cameras give such.
_MAX_MEDIAN_DEPTH = 20_000
# A topic is judged by the first of this many messages that can be decoded.
_SAMPLED_MESSAGES = 40
_OWN_OUTPUT = re.compile(
    r'/humans/.*|.*/(labels|image_annotated|landmarks|parts/\w+|appearance|landmarks_3d|face_ranges|curvature|surface'
    r'|shape|shape_board|mesh|mesh_triangles|events)'
)


class _Sample(NamedTuple):
    """A topic, and one of its first messages."""

    topic: str
    message: Any  # None if none can be read
    decodes: bool


def base_of(topic: str) -> str:
    """Return a topic's name without that of its transport."""
    base, _, last = topic.rpartition('/')
    return base if base and last in _TRANSPORTS else topic


def is_own_output(topic: str, message: Any = None) -> bool:
    """Return whether a topic is one that the nodes publish: by its name, or by the fields of one of its messages."""
    fields = getattr(message, 'fields', ())
    return bool(_OWN_OUTPUT.fullmatch(base_of(topic))) or any(
        field.name in ('face_id', 'shape_index') for field in fields
    )


def choose(
    bag: Bag,
    note: Callable[[str], object],
    topics: Sequence[str] | None = None,
    image_topics: Sequence[str] | None = None,
    depth_topics: Sequence[str] | None = None,
) -> dict[str, bool]:
    """Return the topics of a bag to read, and whether each holds depth, as a cloud does.

    They are the topics that are named, or else one transport of each camera's. ``note`` is told of each guess.
    """
    usable = bag.topics_of(*IMAGES, CLOUD)
    transports = defaultdict(list)
    for topic in usable:
        transports[base_of(topic).lstrip('/')].append(topic)
    given = ((None, topics), (False, image_topics), (True, depth_topics))
    asked = {name.lstrip('/'): is_depth for is_depth, each in given for name in each or ()}
    # A name stands for its own topic, or where that was not recorded, for its transports.
    named = {**transports, **{topic.lstrip('/'): [topic] for topic in usable}}
    lacking = [f'/{name}' for name in asked if name not in named]
    chosen = {}
    if not asked:
        for topic in bag.topics_of(*_VIDEO_PACKETS):
            if base_of(topic).lstrip('/') not in transports and not is_own_output(topic):
                bag.on_loss(f'{topic} is a video stream, which is not read; record the raw or the compressed transport')
        for sample in (_best_transport(bag, twins) for twins in transports.values() if not is_own_output(twins[0])):
            if reason := _why_no_camera(sample):
                note(f'{sample.topic} is passed over: {reason}')
            elif not is_own_output(sample.topic, sample.message):
                chosen[sample.topic] = _is_depth(bag, sample, note)
    elif not lacking:
        for name, is_depth in asked.items():
            sample = _best_transport(bag, named[name])
            is_stated = is_depth is not None and bag.types[sample.topic] != CLOUD
            chosen[sample.topic] = bool(is_depth) if is_stated else _is_depth(bag, sample, note)
    if not chosen:
        raise ValueError(
            f'the bag lacks {" and ".join(lacking) or "images and clouds of a camera"}; '
            f'its images and clouds: {", ".join(usable) or "none"}'
        )
    return chosen


def _sample(bag: Bag, topic: str) -> _Sample:
    message = None
    for message in bag.first(topic, _SAMPLED_MESSAGES):
        if bag.types[topic] == CLOUD:
            return _Sample(topic, message, True)
        for decode in (depth_of, picture_of):
            with suppress(ValueError):
                decode(message)
                return _Sample(topic, message, True)
    return _Sample(topic, message, False)


def _best_transport(bag: Bag, twins: list[str]) -> _Sample:
    """Return the most faithful of a topic's transports, unless the recorder has dropped messages that another has."""
    samples = [_sample(bag, topic) for topic in sorted(twins, key=_transport_rank)]
    of_camera = [sample for sample in samples if not _why_no_camera(sample)] or samples
    usable = [sample for sample in of_camera if sample.decodes] or of_camera
    if len(usable) > 1 and usable[0].decodes and bag.types[usable[0].topic] != CLOUD:
        # A JPEG of depth has lost the depths.
        usable = [sample for sample in usable if holds_depth(sample.topic, sample.message)[0]] or usable
    fullest = max(bag.counts[sample.topic] for sample in usable)
    enough = fullest - max(_MAX_MISSING, _MAX_MISSING_SHARE * fullest)
    return next(sample for sample in usable if bag.counts[sample.topic] >= enough)


def _transport_rank(topic: str) -> int:
    return -1 if topic == base_of(topic) else _TRANSPORTS.index(topic.rpartition('/')[2])


def _why_no_camera(sample: _Sample) -> str:
    """Return why a topic shows nothing to look for faces in, or '' if it may."""
    label = getattr(sample.message, 'format', '').lower()
    if hasattr(sample.message, 'format') and not len(sample.message.data) and not sample.decodes:
        # A transport that cannot hold an encoding publishes its messages all the same.
        return 'its messages are empty'
    if label.startswith(('16uc1', 'mono16', '32fc1')) and 'jpeg' in label and _named_as_depth(sample.topic):
        return 'it is depth as JPEG, which has lost the depths'
    if _BY_PRODUCT_WORDS & set(_words(sample.topic)):
        return 'it is a by-product of stereo matching'
    return ''


def _is_depth(bag: Bag, sample: _Sample, note: Callable[[str], object]) -> bool:
    if bag.types[sample.topic] == CLOUD:
        return True
    if sample.message is None:
        return bool(_named_as_depth(sample.topic))
    is_depth, certain = holds_depth(sample.topic, sample.message)
    if not certain:
        taken, other = ('depth', '--image-topic') if is_depth else ('infrared', '--depth-topic')
        note(f'{sample.topic} is 16-bit grey and looks like {taken}; if it is not, name it with {other}')
    return is_depth


def _words(topic: str) -> list[str]:
    # In aligned_depth_to_color and rgb_to_depth, the last word names only the frame.
    # And a device lends its name to all of its streams.
    plain = re.sub('([a-z])([A-Z])', r'\1_\2', base_of(topic)).lower()
    return re.findall('[a-z]+', re.sub('_to_[a-z]+|depth_?(cam|sensor)', '', plain))


def _named_as_depth(topic: str) -> bool | None:
    """Return whether the last telling word of a topic's name is one for depth; None if it has no such word."""
    telling = [word for word in _words(topic) if word in _DEPTH_WORDS | _LIGHT_WORDS]
    return telling[-1] in _DEPTH_WORDS if telling else None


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
    if (named := _named_as_depth(topic)) is not None:
        return named, True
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
    return bool(roughness < _MAX_DEPTH_ROUGHNESS and np.median(left[valid]) < _MAX_MEDIAN_DEPTH)


def camera_info_for(topic: str, described: Collection[str]) -> str:
    """Return the camera_info topic that goes with an image's, or the usual name if the bag has none."""
    base = base_of(topic)
    own = f'{base}_camera_info'
    beside = f'{base.rpartition("/")[0]}/camera_info'
    return next((name for name in (own, f'{base}/camera_info') if name in described), beside)


def colour_for(depth_topic: str, image_topics: Sequence[str]) -> str | None:
    """Return the image topic of the same device as a depth topic: a colour one, and of those the nearest by name."""

    def kinship(topic: str) -> tuple[int, bool, bool, int]:
        shared = os.path.commonprefix([topic.split('/'), depth_topic.split('/')])  # type: ignore[type-var]
        device = [part for part in shared if part not in _DEPTH_WORDS]
        words = set(_words(topic))
        # An 8-bit image that is named as depth is a drawing of it.
        return len(device), not _named_as_depth(topic), not _LIGHT_WORDS & words, len(_COLOUR_WORDS & words)

    return max(image_topics, key=kinship, default=None)
