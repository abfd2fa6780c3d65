"""Dividing a video into shots, and each shot into runs with a fixed or a moving camera."""
