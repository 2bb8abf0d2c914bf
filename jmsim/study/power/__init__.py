"""The search for a sample size or another setting."""
