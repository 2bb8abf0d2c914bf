"""The marginal likelihood with Gaussian markers integrated in closed form, and quadrature for only what is left."""
