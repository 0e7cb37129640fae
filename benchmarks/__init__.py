"""Measures face_rw beside MediaPipe and dlib. Run ``python -m benchmarks --help``."""
