"""Reports of predictions and their accuracy."""
