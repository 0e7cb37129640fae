"""What people look at: the overlay, the shape board, and the solid faces. It needs no ROS."""
