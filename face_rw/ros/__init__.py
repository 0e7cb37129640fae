"""The ROS 2 nodes. The modules that only read messages (``tables``, ``images``) import without ROS."""

from face_rw.io.cloud_messages import read_table

__all__ = ['read_table']
