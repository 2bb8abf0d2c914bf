"""Proportional hazards with random effects that a cluster of subjects shares."""
