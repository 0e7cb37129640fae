"""Makes every file in ``face_rw/models``. See ``docs/training.md``."""
