"""Writing files so that a failure leaves the old one whole."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a path to write to, with the same ending; it takes the place of ``path`` if the block ends well."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f'there is no folder {target.parent} to write {target.name} in')
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f'{path} is read-only, or is not a plain file')
    draft = target.with_name(f'.{target.stem[:40]}.{os.getpid()}{target.suffix}')
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None:
            raise OSError(error.errno, f'{error.strerror}, so this was not written', str(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)
