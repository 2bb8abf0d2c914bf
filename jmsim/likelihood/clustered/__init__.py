"""The marginal likelihood of events whose random effects a cluster shares."""
