"""From a scenario and a request to the tasks that remain."""
