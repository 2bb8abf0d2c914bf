"""The `design` block."""
