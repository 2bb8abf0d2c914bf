"""The marginal likelihood: the random effects integrated out by adaptive quadrature."""
