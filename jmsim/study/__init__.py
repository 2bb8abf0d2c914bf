"""The work plan, runner, result store and performance measures."""
