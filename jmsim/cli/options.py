"""Options that several commands share."""

from pathlib import Path

import click


def split_names(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    """Read `a,b` as two names."""
    if text is None:
        return None
    names = tuple(name.strip() for name in text.split(","))
    if not all(names):
        raise click.BadParameter("give names separated by commas, such as jm,nts")
    return names


set_option = click.option(
    "--set",
    "settings",
    metavar="PATH=VALUE",
    multiple=True,
    help="Replace what is at a dotted path with a YAML value, as in design.N=200. May be repeated.",
)
methods_option = click.option(
    "--methods",
    metavar="A,B",
    callback=split_names,
    help="Only these methods: labels from the file, or any registered method with its defaults.",
)
plugin_option = click.option(
    "--plugin",
    "plugins",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Run this Python file, so that its methods can be named. May be repeated.",
)
replicates_option = click.option(
    "--replicates", type=click.IntRange(min=1), metavar="R", help="Replicates a cell, in place of the file's."
)
encoding_option = click.option("--encoding", metavar="NAME", help="Of a text table, such as cp1252.  [default: utf-8]")
out_option = click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file instead of printing."
)
