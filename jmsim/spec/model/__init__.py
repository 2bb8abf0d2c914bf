"""The `model` and `data` blocks."""
