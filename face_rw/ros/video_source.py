"""The node ``video_source``: a webcam or a clip as a camera topic, for where no driver is installed."""

from __future__ import annotations

import cv2
from rclpy.node import Node
from sensor_msgs.msg import Image

from face_rw.io.video import frame_rate, open_video
from face_rw.ros import messages
from face_rw.ros.cdr import Header
from face_rw.ros.parameters import Setting, declare
from face_rw.ros.process import spin

_SETTINGS = {
    'source': Setting('/dev/video0', "A clip, a device, or a webcam's number.", fixed=True),
    'frame_id': Setting('camera_optical_frame', "The frame in the images' headers.", fixed=True),
}


class VideoSource(Node):
    """Publishes ``image`` at the source's own rate. A clip repeats; a webcam that is unplugged is opened again."""

    def __init__(self) -> None:
        super().__init__('video_source')
        self._source, self._frame = declare(self, _SETTINGS).values()
        self._capture = open_video(self._source)
        self._publisher = self.create_publisher(Image, 'image', 2)
        self.create_timer(1 / frame_rate(self._capture), self._next)

    def _next(self) -> None:
        frame = self._capture.read()[1]
        if frame is None:
            self._capture.release()
            try:
                self._capture = open_video(self._source)
            except ValueError as error:
                self.get_logger().error(str(error), throttle_duration_sec=5)
                self._capture = cv2.VideoCapture()
            return
        self._publisher.publish(
            messages.image(Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame), frame)
        )


def main() -> None:
    """Run the node."""
    spin(VideoSource)


if __name__ == '__main__':
    main()
