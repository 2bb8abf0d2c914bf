"""The arrays that hold a batch of data sets, and users' tables."""
