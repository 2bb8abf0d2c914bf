"""Estimators: data and model in, estimates out."""
