"""Reports for planning a trial."""
