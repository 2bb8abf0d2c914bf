"""The fitted model, and what is inferred from it: information criteria, tests and contrasts."""
