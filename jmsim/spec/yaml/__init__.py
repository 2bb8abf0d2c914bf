"""YAML text to plain data, and back."""
