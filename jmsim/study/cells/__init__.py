"""One cell of a study: its population, its methods, and the truths that they are scored against."""
