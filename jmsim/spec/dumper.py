"""Writing YAML that `document.py` reads back unchanged."""

import re
from typing import Any

import yaml


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """Quote what a scenario would read as other than text: PyYAML leaves 1e-3 bare."""
        doubtful = re.fullmatch(r"(?i)[-+.0-9]\S*|null|true|false|yes|no|on|off", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if doubtful else None)


Dumper.add_representer(str, Dumper.represent_text)
