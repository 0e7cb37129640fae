"""Runs the command that the command line names."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from contextlib import nullcontext

import cv2

from face_rw.cli import explain, interrupted, say
from face_rw.cli.options import make_parser
from face_rw.jit.startup import announcing


def _interrupt(*_: object) -> None:
    interrupted.set()
    raise KeyboardInterrupt


def main(arguments: list[str] | None = None) -> int:
    """Run a command. The status is 0 when all went well, 1 when an input failed, and 130 when interrupted."""
    options = make_parser().parse_args(arguments)
    cv2.setNumThreads(1)
    # FFmpeg complains of sound clips too. What is really lost is reported by the readers.
    os.environ.setdefault('OPENCV_FFMPEG_LOGLEVEL', '-8')
    # Unwinding removes the unfinished files.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        with nullcontext() if options.command == 'compile' else announcing(say):
            return importlib.import_module(f'face_rw.cli.{options.command.replace("-", "_")}').main(options)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        say(explain(error))
    except (KeyboardInterrupt, SystemError):
        if not interrupted.is_set():
            raise
        say('interrupted; unfinished files were not written')
        return 130
    return 1


if __name__ == '__main__':
    sys.exit(main())
