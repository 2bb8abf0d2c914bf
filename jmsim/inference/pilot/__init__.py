"""The truth and the design of a simulation study, taken from a fit to pilot data."""
