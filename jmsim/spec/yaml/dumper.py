"""Writing YAML that `document.py` reads back unchanged."""

import re
from typing import Any

import yaml


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """Quote what a scenario would read as other than text: PyYAML leaves 1e-3 bare."""
        ambiguous = re.fullmatch(r"(?i)[-+.0-9]\S*|null|true|false|yes|no|on|off", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if ambiguous else None)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        """Lists of anything but mappings run on, which keeps a pool within the size of a file."""
        flow = not any(isinstance(entry, dict) for entry in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=flow)


Dumper.add_representer(str, Dumper.represent_text)
Dumper.add_representer(list, Dumper.represent_list)


def as_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True)
