"""Reports of a fit to one data set."""
