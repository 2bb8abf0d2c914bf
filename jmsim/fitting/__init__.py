"""From a likelihood to estimates: starting values, maximisation, statuses and intervals."""
