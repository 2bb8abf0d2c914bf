"""Rules for integrals over normal variables and over time, and for long sums."""
