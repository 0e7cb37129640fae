"""How every kernel is compiled."""

from __future__ import annotations

import ctypes
import gc
import pickle
import platform
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from face_rw.jit import store
from face_rw.jit.sources import checksum

# Recent numba fails to import beside the old coverage that colcon brings on Ubuntu. It can do without, so hide it.
_coverage = sys.modules.pop('coverage', None)
sys.modules['coverage'] = None  # type: ignore[assignment]
import numba  # noqa: E402
from numba import extending, from_dtype, types  # noqa: E402
from numba.core import caching, cgutils, codegen, compiler, registry, runtime, serialize  # noqa: E402

del sys.modules['coverage']
if _coverage:
    sys.modules['coverage'] = _coverage

__all__ = ['cgutils', 'from_dtype', 'types']

Function = TypeVar('Function', bound=Callable[..., Any])

# An intrinsic is called without its first argument, which no annotation can say.
intrinsic: Any = extending.intrinsic
#: Each is called with no arguments before a kernel is compiled, and never for one that is loaded from disk.
before_compiling: list[Callable[[], None]] = []

# Every liberty of fastmath but those that assume no NaN or infinity: depth images hold both.
_FAST = {'nsz', 'arcp', 'contract', 'afn', 'reassoc'}
_OPTIONS: dict[str, Any] = {'fastmath': _FAST, 'error_model': 'numpy', 'no_cfunc_wrapper': True}
# Linux's key for the processor's features, and the bit there for ARM's dot product.
_AT_HWCAP = 16
_HWCAP_ASIMDDP = 1 << 20


class _Stored(caching.NullCache):
    """Takes the place of numba's cache, which overlooks changes in other files and fails for good on a damaged one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._names = function.__module__, function.__name__, checksum(Path(function.__code__.co_filename))

    def _key(self, signature: Any, context: Any) -> store.Key:
        versions = sys.version, np.__version__, numba.__version__, codegen.ll.llvm_version_info
        settings = context.codegen().magic_tuple(), int(numba.config.OPT), numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        described = repr((versions, settings, sorted(processor_features())))
        return store.Key(*self._names, described, repr([str(kind) for kind in signature]))

    def load_overload(self, signature: Any, context: Any) -> Any:
        data = store.load(self._key(signature, context))
        if data is None:
            for listener in before_compiling:
                listener()
            return None
        # numba would now import all that it can compile, which a loaded kernel does not need.
        runtime.rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f'{self._names[1]} reads a large or strided global array: pass it as an argument')
        store.save(self._key(signature, result.target_context), serialize.dumps(result._reduce()))


class _Kernel(registry.CPUDispatcher):
    def compile(self, signature: Any) -> Any:
        """Compile with the garbage collector paused: it would take a tenth of the time, and free little."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if collecting:
                gc.enable()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function with numba: kept on disk, and free of the interpreter lock.

    Python may pass it only small tuples. numba 0.55 garbles its note of a type that takes over 40 bytes to describe,
    and then at each call works the type out anew and leaks it. A test holds every kernel to that.
    """
    return _stored(function, _OPTIONS)


def exact_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel whose floats are rounded alike on every processor."""
    return _stored(function, {**_OPTIONS, 'fastmath': False})


def _stored(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    if function.__closure__:
        raise TypeError(f'{function.__name__} is a closure, whose compiled code cannot be kept')
    compiled: Any = _Kernel(function, targetoptions={'nopython': True, 'nogil': True, **options})
    compiled._cache = _Stored(function)
    return compiled


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a small helper that only kernels call. It gets no entry from Python, which saves compiling time."""
    options: dict[str, Any] = {**_OPTIONS, 'no_cpython_wrapper': True}
    return numba.njit(**options)(function)


def plain_or_compiled(function: Function) -> Function:
    """Mark a small function that stays plain Python for Python, and that kernels may call too."""
    return extending.register_jitable(**_OPTIONS, no_cpython_wrapper=True)(function)  # type: ignore[no-any-return]


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a step that numba inlines: it is compiled as part of the kernel that calls it, not first on its own."""
    return numba.njit(inline='always')(function)


@cache
def processor_features() -> set[str]:
    """Return LLVM's names for what the processor that numba compiles for can do."""
    chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    listed = codegen.get_host_cpu_features() if chosen is None else chosen
    features = {feature[1:] for feature in listed.split(',') if feature.startswith('+')}
    # LLVM's list leaves out ARM's dot product, so Linux is asked.
    on_arm = chosen is None and (sys.platform, platform.machine()) == ('linux', 'aarch64')
    return features | {'dotprod'} if on_arm and ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP else features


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
