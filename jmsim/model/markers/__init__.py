"""Markers: a trajectory, and a family of measurements around it."""
