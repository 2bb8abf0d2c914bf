"""A model as objects: its parameters, and its markers' and events' likelihoods given the random effects."""
