"""Tables for people: studies and single fits."""
