"""Residuals of a fitted model, and checks of it against its data."""
