"""Families, trajectories, baselines, association terms and their likelihoods."""
