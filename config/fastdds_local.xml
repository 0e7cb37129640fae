<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds.xml without its network transport, for ROS_LOCALHOST_ONLY=1 and
     ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST. ROS then adds a transport of its own for discovery. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor><transport_id>frames</transport_id><type>SHM</type><segment_size>67108864</segment_size></transport_descriptor>
  </transport_descriptors>
  <participant profile_name="face_rw_local" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>frames</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
