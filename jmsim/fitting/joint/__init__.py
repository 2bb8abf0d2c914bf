"""Fitting markers and events together."""
