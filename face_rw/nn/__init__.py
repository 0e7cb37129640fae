"""Compiling kernels, running networks, and reading model files."""
