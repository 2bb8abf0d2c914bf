"""Reports of a fit's residuals and checks."""
