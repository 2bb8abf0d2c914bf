"""Where a scenario's values come from: its file, `--set`, `vary` and pools."""
