"""The executable ``face_nodes``: several of the nodes in one process, which then share one copy of every library."""

from __future__ import annotations

import argparse
import sys

from rclpy.utilities import remove_ros_args

from face_rw.ros.depth_landmarks import DepthLandmarks
from face_rw.ros.image_landmarks import ImageLandmarks
from face_rw.ros.node import NODES
from face_rw.ros.parameters import with_float_lists
from face_rw.ros.process import spin
from face_rw.ros.shape_features import ShapeNode

_CLASSES = dict(zip(NODES, (ImageLandmarks, ShapeNode, DepthLandmarks)))


def main() -> None:
    """Run the nodes that the command line names, or all three."""
    parser = argparse.ArgumentParser('face_nodes', description='Runs several of the nodes in one process.')
    parser.add_argument('nodes', nargs='*', metavar='NODE', help=f'any of {", ".join(NODES)} (default: all)')
    names = parser.parse_args(remove_ros_args([*map(with_float_lists, sys.argv)])[1:]).nodes or NODES
    if unknown := set(names) - set(NODES):
        parser.error(f'{", ".join(sorted(unknown))} is not one of {", ".join(NODES)}')
    spin(*(_CLASSES[name] for name in dict.fromkeys(names)))


if __name__ == '__main__':
    main()
