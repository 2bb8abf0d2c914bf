"""Commands written so that the user can paste them into a shell.

Double quotes mean the same to POSIX shells, cmd.exe and PowerShell, so they are used wherever they are enough.
"""

import re
import shlex
import sys
from collections.abc import Iterable

# PowerShell passes on whatever follows this token as cmd.exe would. cmd.exe passes the token too, and jmsim ignores it.
STOP_PARSING = "--%"

_SPECIAL_TO_POWERSHELL = re.compile('["$`\u201c\u201d\u201e]')  # even inside double quotes
_SPECIAL_TO_POSIX = re.compile(r'["$`\\!]')  # likewise


def command_line(words: Iterable[object]) -> str:
    """A program and its arguments, for the shells of this platform."""
    program, *arguments = map(str, words)
    if sys.platform == "win32" and any(map(_SPECIAL_TO_POWERSHELL.search, arguments)):
        program += f" {STOP_PARSING}"
    return " ".join([program, *map(quoted, arguments)])


def quoted(word: str) -> str:
    """One argument, in quotes if the shells of this platform need them."""
    if sys.platform == "win32":
        return word if re.fullmatch(r"[\w=:./\\+-]+", word) else _in_windows_quotes(word)
    if re.fullmatch(r"[\w=:./,@%+-]+", word):
        return word
    return shlex.quote(word) if _SPECIAL_TO_POSIX.search(word) else f'"{word}"'


def _in_windows_quotes(word: str) -> str:
    """Backslashes before a quote are doubled. So is a quote, since cmd.exe would take \\" to end the quotation."""
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'
