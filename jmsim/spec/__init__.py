"""From YAML to a validated, frozen description."""
