"""The face-rw command."""
