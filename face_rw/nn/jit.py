"""How every kernel is compiled, and where the compiled code is kept."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

# Recent numba fails to import beside the old coverage that colcon brings on Ubuntu. It can do without, so hide it.
_coverage = sys.modules.pop('coverage', None)
sys.modules['coverage'] = None  # type: ignore[assignment]
import numba  # noqa: E402
from numba import extending, from_dtype, types  # noqa: E402
from numba.core import cgutils, codegen  # noqa: E402

del sys.modules['coverage']
if _coverage:
    sys.modules['coverage'] = _coverage

__all__ = ['cgutils', 'from_dtype', 'types']

# An intrinsic is called without its first argument, which no annotation can say.
intrinsic: Any = extending.intrinsic

# Every liberty of fastmath but those that assume no NaN or infinity: depth images hold both.
_FAST = {'nsz', 'arcp', 'contract', 'afn', 'reassoc'}
_OPTIONS: dict[str, Any] = {'fastmath': _FAST, 'error_model': 'numpy', 'no_cfunc_wrapper': True}
_ROOT = Path(__file__).parents[2]


def _imported(module: str) -> set[Path]:
    """Return the source files of a module and of the modules of this project that it imports."""
    files: set[Path] = set()
    waiting = [module]
    while waiting:
        path = _ROOT / (waiting.pop().replace('.', '/') + '.py')
        if path not in files and path.is_file():
            files.add(path)
            for source, names in re.findall(r'^from (\S+) import (.*)', path.read_text('utf-8'), re.MULTILINE):
                waiting += [source, *(f'{source}.{name}' for name in names.split(', '))]
    return files


@cache
def _checksum(module: str) -> int:
    """Return a checksum of all the code that a module's kernels may hold.

    numba checks a cached kernel against its own file alone, and would keep old code from the files that it calls.
    """
    return zlib.crc32(b''.join(path.read_bytes() for path in sorted(_imported(module))))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function with numba: cached on disk, and free of the interpreter lock."""
    return _cached(function, _OPTIONS)


def exact_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel whose floats are rounded alike on every processor."""
    return _cached(function, {**_OPTIONS, 'fastmath': False})


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    function.__qualname__ += f'_{_checksum(function.__module__):08x}'
    compile_ = numba.njit(cache=True, nogil=True, **options)
    try:
        return compile_(function)
    except RuntimeError:
        # Neither the install nor a home folder can be written to.
        numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
        return compile_(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small helper that only kernels call. It gets no entry from Python, which saves compiling time."""
    options: dict[str, Any] = {**_OPTIONS, 'no_cpython_wrapper': True}
    return numba.njit(**options)(function)


def pasted(function: Callable[..., Any]) -> Any:
    """Mark a stage that one kernel calls once. It is compiled as part of that kernel, not first on its own."""
    return numba.njit(inline='always')(function)


def processor_features() -> set[str]:
    """Return LLVM's names for what the processor that numba compiles for can do."""
    chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    features = codegen.get_host_cpu_features() if chosen is None else chosen
    return {feature[1:] for feature in features.split(',') if feature.startswith('+')}


def address_of(compiled: Any, signature: Any) -> int:
    """Compile or load a kernel, and return its address for ``call_at``."""
    compiled.compile(signature.args)
    result = compiled.overloads[signature.args]
    if result.signature != signature:
        raise TypeError(f'{compiled.__name__} is {result.signature}, not {signature}')
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def call_at(signature: Any) -> Any:
    """Return a function of an address and a tuple of arguments, with which kernels call a kernel of this signature.

    A kernel that is called by name is copied into each caller, and compiled again there.
    """

    def call(_typing: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            convention, result = context.call_conv, signature.return_type
            target = builder.inttoptr(values[0], convention.get_function_type(result, signature.args).as_pointer())
            given = cgutils.unpack_tuple(builder, values[1])
            status, value = convention.call_function(builder, target, result, signature.args, given)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return value

        return signature.return_type(types.intp, types.Tuple(signature.args)), emit

    return intrinsic(call)


def _private_folder() -> str:
    """Return a temporary folder that only this user can write to, since the cache holds code."""
    folder = Path(tempfile.gettempdir()) / f'face_rw-numba-{os.getuid()}'
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        return tempfile.mkdtemp(prefix='face_rw-numba-')
    return str(folder)
