"""What `report` and `summarize` share: their options, and the writing of pages and figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jmsim.cli.options import FORMATS, deliver, out_option, split_names
from jmsim.cli.output import check_destination, save

if TYPE_CHECKING:
    from jmsim.report.selection import Selection
    from jmsim.report.view import View

ENDINGS = FORMATS | {".html": "html", ".htm": "html"}
OPTIONS = (
    click.option(
        "--format",
        type=click.Choice(list(dict.fromkeys(ENDINGS.values()))),
        help="By default text, or what the ending of --out implies.",
    ),
    out_option,
    click.option("--parameter", "parameters", metavar="NAME", multiple=True, help="Only these; * is any text."),
    click.option("--method", "--methods", "methods", metavar="NAME", multiple=True, help="Only these methods."),
    click.option("--cell", "cells", metavar="N=100", multiple=True, help="Only cells with these settings."),
    click.option("--common", is_flag=True, help="Use only replicates on which every method succeeded."),
    click.option("--reference", metavar="METHOD", help="Add each method's gain in precision over this one."),
    click.option("--measures", metavar="A,B", callback=split_names, help="The measures to show, or all."),
    click.option(
        "--figures", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Save the plots here."
    ),
    click.option("--figure-format", type=click.Choice(["pdf", "svg", "png"]), help="By default pdf."),
)


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Order:
    """What these options ask for."""

    selection: "Selection"
    format: str
    out: Path | None
    figures: Path | None
    figure_format: str
    inputs: Sequence[Path]

    @classmethod
    def read(cls, options: dict[str, Any], *inputs: Path | None) -> "Order":
        from jmsim.report.selection import Selection

        out, figures, read = options["out"], options["figures"], list(filter(None, inputs))
        if options["figure_format"] and not figures:
            raise click.UsageError("--figure-format needs a folder; give one with --figures")
        if out:
            check_destination(out, read)
        filters = {name: options[name] for name in ("parameters", "methods", "cells", "common", "reference")}
        selection = Selection(**filters, measures=options["measures"] or ())
        format = options["format"] or ENDINGS.get(out.suffix.lower() if out else "", "text")
        return cls(selection, format, out, figures, options["figure_format"] or "pdf", read)

    def fill(self, views: Sequence["View"], text: Callable[[], str] | None, command: str = "") -> None:
        """Deliver `text`, or else the page; and the figures."""
        if text:
            deliver(text(), self.out, self.inputs)
            if not self.figures:
                return
        from jmsim.report.figures import encode
        from jmsim.report.gallery import Gallery
        from jmsim.report.page import render_page

        galleries = [Gallery.of(view, self.selection) for view in views]
        if not text:
            deliver(render_page(views, galleries, self.selection, command), self.out, self.inputs)
        if self.figures:
            self.figures.mkdir(parents=True, exist_ok=True)
            names: set[str] = set()
            for view, gallery in zip(views, galleries, strict=True):
                for name, figure in gallery.files(view.name, names):
                    path = self.figures / f"{name}.{self.figure_format}"
                    save(path, encode(figure, self.figure_format), self.inputs)
            click.echo(f"Saved {len(names)} figures in {self.figures}", err=True)
