"""The linear mixed model, whose marginal likelihood has a closed form."""
