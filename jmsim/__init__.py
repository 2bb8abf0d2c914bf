"""Simulation studies of joint models of longitudinal and time-to-event data."""
