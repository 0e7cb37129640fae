"""The ROS 2 nodes. ``read_table`` and ``tables`` import without ROS."""

from face_rw.io.cloud_messages import read_table

__all__ = ['read_table']
