"""Limits that hold for generated data and for a user's alike."""

MAX_LEVELS = 200  # of a factor
