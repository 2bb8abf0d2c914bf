"""Methods for clustered events."""
