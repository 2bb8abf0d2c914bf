"""Fitting the markers' model alone."""
