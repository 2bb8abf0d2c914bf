"""The names that this platform does not allow a file or folder."""

import re
import sys

_FORBIDDEN_ON_WINDOWS = re.compile(r'(?i)[<>:"|?*]|[. ]$|^(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\.|$)')


def forbidden(name: str) -> str | None:
    """What is wrong with one part of a path, if anything."""
    if sys.platform == "win32" and _FORBIDDEN_ON_WINDOWS.search(name):
        return 'Windows allows none of < > : " | ? * in a name, no final dot or space, and no device such as CON or AUX'
    return None
