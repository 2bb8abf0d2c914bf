"""Events: a baseline hazard and a linear predictor."""
