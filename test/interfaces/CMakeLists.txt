# Generates the messages of the folder named by -DNAME.
cmake_minimum_required(VERSION 3.16)
project(${NAME})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
file(GLOB messages RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${NAME} ${messages} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
