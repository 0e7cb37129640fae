std_msgs/Header header
float32[99] intensity
float32[99] confidence
