"""From a maximum to reported estimates, standard errors and intervals."""
