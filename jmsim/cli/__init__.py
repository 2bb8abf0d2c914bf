"""Parse options, call the library, print."""
