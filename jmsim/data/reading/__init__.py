"""From the columns of a user's tables to a batch of one data set."""
