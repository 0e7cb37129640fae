"""Gaze and attention, action units, speaking, blinks, nods, shakes and events."""
