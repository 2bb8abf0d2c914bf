"""Methods for the markers alone."""
