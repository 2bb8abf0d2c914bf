"""The distributions of random effects."""
