"""Reports of simulation studies."""
