"""Compiles kernels with numba. No other package touches numba's or llvmlite's internals."""

from face_rw.jit.compiler import exact_kernel, inlined, kernel, plain_or_compiled, subroutine

__all__ = ['exact_kernel', 'inlined', 'kernel', 'plain_or_compiled', 'subroutine']
