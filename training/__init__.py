"""Makes the shipped models. Run ``python -m training --help``."""
