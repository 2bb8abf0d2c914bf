"""A whole scenario or model file, and the blocks that only a study has."""
