"""Likelihoods of whole data sets, with their scores and information matrices."""
