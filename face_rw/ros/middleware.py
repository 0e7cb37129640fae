"""The settings that let each ROS middleware carry whole frames, and what to tell a user when it does not.

The launch file loads this file by its path, in a Python that may lack numba. So it imports only the standard library.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path

#: The package's ``config`` folder.
CONFIG = Path(__file__).with_name('config')
# Fast DDS 3, from Kilted on, renamed its variable and its default file, and warns of the old names.
_WITH_FAST_DDS_2 = ('humble', 'iron', 'jazzy')


def _distribution(environment: Mapping[str, str]) -> str:
    """Return the ROS distribution. PyPI's wheels set no ``ROS_DISTRO``, so they are told apart by their Fast DDS."""
    return environment.get('ROS_DISTRO') or ('kilted' if Path(sys.prefix, 'share', 'fastdds').is_dir() else 'jazzy')


def _fast_dds_name(environment: Mapping[str, str]) -> str:
    return 'FASTRTPS' if _distribution(environment) in _WITH_FAST_DDS_2 else 'FASTDDS'


def _stays_on_this_machine(environment: Mapping[str, str]) -> bool:
    """Return whether ROS is limited to localhost by a variable that this distribution obeys."""
    distribution = _distribution(environment)
    if environment.get('ROS_LOCALHOST_ONLY') == '1' and distribution in ('humble', 'iron', 'jazzy'):
        return True
    return environment.get('ROS_AUTOMATIC_DISCOVERY_RANGE') in ('LOCALHOST', 'OFF') and distribution != 'humble'


def _fast_dds_setting(environment: Mapping[str, str]) -> tuple[str, Path]:
    """Return the variable that names Fast DDS's profile, and our profile."""
    # The usual profile's network transport would undo a limit to localhost. The local profile has no such transport,
    # so it works only under that limit, where ROS adds one for the loopback.
    profile = 'fastdds_local.xml' if _stays_on_this_machine(environment) else 'fastdds.xml'
    return f'{_fast_dds_name(environment)}_DEFAULT_PROFILES_FILE', CONFIG / profile


def dds_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that give Fast DDS and Cyclone DDS room for whole frames.

    Each middleware ignores the other's variable. One that the user has configured is left alone.
    """
    settings = {}
    variable, profile = _fast_dds_setting(environment)
    users_variables = (variable, 'FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_BUILTIN_TRANSPORTS')
    users_file = Path(f'DEFAULT_{_fast_dds_name(environment)}_PROFILES.xml')
    if not any(map(environment.get, users_variables)) and not users_file.exists():
        settings[variable] = str(profile)
    if not environment.get('CYCLONEDDS_URI'):
        settings['CYCLONEDDS_URI'] = f'file://{CONFIG / "cyclonedds.xml"}'
    return settings


def delivers_raw_images(rmw: str) -> bool:
    """Return whether a raw subscription is sure to get images, clouds and other messages with a ``uint8[]`` field.

    From Lyrical on, which brought ``rosidl_buffer``, Fast DDS's RMW sends these over a second DDS topic. Raw
    subscriptions do not read that topic in version 9.4.7 (ros2/rmw_fastrtps#881), and typed ones do in every version.
    """
    return rmw != 'rmw_fastrtps_cpp' or importlib.util.find_spec('rosidl_buffer') is None


def lost_frames_advice(rmw: str, environment: Mapping[str, str]) -> str:
    """Return the cure for lost best-effort frames under a middleware, such as ``'rmw_cyclonedds_cpp'``."""
    if 'fastrtps' in rmw:
        variable, profile = _fast_dds_setting(environment)
        return (
            "Fast DDS's default shared memory drops large best-effort messages. Start the camera's driver with "
            f'{variable}={profile}, or make it publish reliably.'
        )
    if 'cyclonedds' in rmw:
        return (
            'Cyclone DDS drops large best-effort messages when its socket buffer is small. Run '
            '`sudo sysctl -w net.core.rmem_max=16777216` and start this node with '
            f'CYCLONEDDS_URI=file://{CONFIG / "cyclonedds.xml"}, or make the driver publish reliably.'
        )
    return "Make the camera's driver publish reliably, or set the parameter `compressed`."


def discovery_advice(rmw: str) -> str:
    """Return what a middleware needs before its nodes can find each other, or '' if it needs nothing."""
    if 'zenoh' in rmw:
        return 'Under Zenoh, nodes find each other only through its router: `ros2 run rmw_zenoh_cpp rmw_zenohd`.'
    return ''
