"""Design and truth in, data out."""
