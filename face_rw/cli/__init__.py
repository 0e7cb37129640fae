"""The face-rw command."""

import sys
import threading

from tqdm import tqdm

#: Set by SIGINT and SIGTERM. Their KeyboardInterrupt alone is not enough: inside a kernel's call it becomes
#: another error, and inside the compiler it is lost.
interrupted = threading.Event()

# For each optional module: its name for pip, and the extra that brings it.
_EXTRAS = {name: (name, 'files') for name in ('pypcd4', 'rosbags')}
_EXTRAS |= {'lz4': ('lz4', 'files'), 'backports': ('backports.zstd', 'files')}
_EXTRAS |= {'skvideo': ('scikit-video', 'demo'), 'matplotlib': ('matplotlib', 'demo')}


def say(text: str) -> None:
    """Tell the user something, clear of the progress bar."""
    tqdm.write(f'face-rw: {text}', file=sys.stderr)


def explain(error: Exception) -> str:
    """Return an error's cause, and for a missing package how to get it."""
    if isinstance(error, (ValueError, OSError)):
        return str(error)
    if not isinstance(error, ModuleNotFoundError):
        return f'it cannot be read ({type(error).__name__}: {error})'
    package = (error.name or '').split('.')[0]
    if package not in _EXTRAS:
        return f'this needs {package}: source a ROS 2 install, or use `make demo`'
    # A colcon build has no extras, so the package is named as pip knows it.
    name, extra = _EXTRAS[package]
    return f"this needs {name}: install it with pip, or install face_rw with its extra '{extra}'"
