"""Estimates and tests for events that need no model."""
