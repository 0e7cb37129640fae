"""Reads model files and runs their networks."""
