"""The face-rw command."""

import sys
import threading

from tqdm import tqdm

#: Set by SIGINT and SIGTERM. Their KeyboardInterrupt alone is not enough: inside a kernel's call it becomes
#: another error, and inside the compiler it is lost.
interrupted = threading.Event()

_EXTRAS = {'trimesh': 'files', 'pypcd4': 'files', 'rosbags': 'files', 'skvideo': 'demo', 'matplotlib': 'demo'}


def say(text: str) -> None:
    """Tell the user something, clear of the progress bar."""
    tqdm.write(f'face-rw: {text}', file=sys.stderr)


def explain(error: Exception) -> str:
    """Return an error's cause, and for a missing package how to get it."""
    if not isinstance(error, ModuleNotFoundError):
        return (
            str(error)
            if isinstance(error, (ValueError, OSError))
            else f'it cannot be read ({type(error).__name__}: {error})'
        )
    package = (error.name or '').split('.')[0]
    cure = (
        f"install face_rw with its extra '{_EXTRAS[package]}'"
        if package in _EXTRAS
        else 'source a ROS 2 install, or use `make demo`'
    )
    return f'this needs {package}: {cure}'
