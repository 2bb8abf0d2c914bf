"""Options that several commands share."""

import click


def _split(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, ...] | None:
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
    callback=_split,
    help="Only these methods: labels from the file, or any registered method with its defaults.",
)
replicates_option = click.option(
    "--replicates", type=click.IntRange(min=1), metavar="R", help="Replicates a cell, in place of the file's."
)
