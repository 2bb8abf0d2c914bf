"""Methods that put something known in each association's place, or correct for doing so."""
