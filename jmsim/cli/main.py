"""The `jmsim` command: finds the subcommands and turns errors into exit codes."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from glob import glob
from importlib import import_module
from typing import Any

import click

from jmsim.cli.output import SAVED_ELSEWHERE
from jmsim.errors import InputError, JmsimError, suggest
from jmsim.study.shell import STOP_PARSING

_OBJECTS_BETWEEN_COLLECTIONS = 20_000

# In the order of use. Each is a module here that defines `command`.
COMMANDS = (
    "init",
    "check",
    "run",
    "report",
    "power",
    "status",
    "submit",
    "clean",
    "simulate",
    "explore",
    "fit",
    "lrt",
    "contrast",
    "predict",
    "accuracy",
    "diagnose",
    "summarize",
    "schema",
)


class BadInput(click.ClickException):
    exit_code = 2


def _print_any_character() -> None:
    """Redirected output is UTF-8 with plain line feeds on every platform, as are the files that jmsim writes.

    A terminal keeps its own encoding, and shows an escape for a character that it lacks.
    """
    for stream in (sys.stdout, sys.stderr):
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if stream.isatty():
            stream.reconfigure(errors="backslashreplace")
        else:
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def _as_a_posix_shell_gives(word: str) -> list[str]:
    """Windows's shells leave `~` and `*.yaml` to the program. click would also expand the * of `--parameter "*"`."""
    word = os.path.expanduser(word) if word.startswith(("~/", "~\\")) else word
    pattern = "*" in word and word.lower().endswith((".yaml", ".yml"))
    return (sorted(glob(word)) if pattern else []) or [word]


class Commands(click.Group):
    def main(self, args: Sequence[str] | None = None, *further: Any, **options: Any) -> Any:
        _print_any_character()
        if args is None:  # The process is ours. Searching the libraries' objects for garbage is a fifth of start-up.
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            atexit.register(gc.freeze)
        if args is None and sys.platform == "win32":
            args = [expanded for word in sys.argv[1:] for expanded in _as_a_posix_shell_gives(word)]
        return super().main(args, *further, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return import_module(f"jmsim.cli.{cmd_name}").command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        ctx.fail(f"no command '{cmd_name}'; {suggest(cmd_name, COMMANDS)}")

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except InputError as error:
            raise BadInput(str(error)) from None
        except BrokenPipeError:
            raise  # The reader left, as `head` does: click ends quietly.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from None
        except JmsimError as error:
            raise click.ClickException(str(error)) from None
        if ctx.meta.get(SAVED_ELSEWHERE):
            ctx.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="jmsim", prog_name="jmsim")
@click.option(STOP_PARSING, "stop_parsing", is_flag=True, hidden=True, expose_value=False)
def main() -> None:
    """Simulation studies of joint models of longitudinal and time-to-event data.

    \b
    Example:
      jmsim init study.yaml
      jmsim run study.yaml
      jmsim report results/study --format latex
    """
