"""Cox's partial likelihood."""
