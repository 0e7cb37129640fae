"""The first start: saying that kernels are being compiled, and compiling them in a process of their own."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence

from face_rw.jit.compiler import before_compiling

MESSAGE = 'Compiling kernels. This is slow on the first start only.'


class _NotCompiled(Exception):
    """A kernel is not on disk."""


@contextlib.contextmanager
def _listening(listener: Callable[[], None]) -> Iterator[None]:
    before_compiling.append(listener)
    try:
        yield
    finally:
        before_compiling.remove(listener)


def announcing(say: Callable[[str], object]) -> contextlib.AbstractContextManager[None]:
    """Return a context in which the first kernel to be compiled, if any is, has ``MESSAGE`` said beforehand."""
    unsaid = [MESSAGE]

    def once() -> None:
        if unsaid:
            say(unsaid.pop())

    return _listening(once)


def prepare(warm_ups: Sequence[Callable[[], object]], say: Callable[[str], object]) -> bool:
    """Load the kernels that some module-level functions use, by calling them. Return whether any had to be compiled.

    That is announced, and left to a child process for each, since the compiler never gives its memory back.
    """
    missing = [warm_up for warm_up in warm_ups if not _loads(warm_up)]
    if missing:
        say(MESSAGE)
    for warm_up in missing:
        # It sees the modules that this process does, and none of the terminal's signals.
        environment = {**os.environ, 'PYTHONPATH': os.pathsep.join(sys.path)}
        command = [sys.executable, __file__, pickle.dumps(warm_up).hex()]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as child:
            child.wait()
    # Loading waits until no child holds memory. What they could not compile or keep is compiled here, where an error
    # reaches the caller.
    for warm_up in missing:
        warm_up()
    return bool(missing)


def _loads(warm_up: Callable[[], object]) -> bool:
    """Call a function as far as its first kernel that is not on disk, and return whether it had none."""
    thread = threading.current_thread()

    def refuse() -> None:
        if threading.current_thread() is thread:
            raise _NotCompiled

    with contextlib.suppress(_NotCompiled), _listening(refuse):
        warm_up()
        return True
    return False


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == '__main__':
    threading.Thread(target=_end_with_parent, daemon=True).start()
    pickle.loads(bytes.fromhex(sys.argv[1]))()
