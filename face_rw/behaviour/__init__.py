"""Gaze and eye contact, action units, speaking, blinks, nods and shakes."""
