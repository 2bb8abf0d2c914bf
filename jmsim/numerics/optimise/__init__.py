"""Maxima and roots of many independent problems at once."""
