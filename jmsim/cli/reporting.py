"""What `report` and `summarize` share: their options, and the writing of pages and figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jmsim.cli import output
from jmsim.cli.options import encoding_option, out_option, split_names
from jmsim.cli.output import Outputs, force_option
from jmsim.errors import InputError

if TYPE_CHECKING:
    from jmsim.report.study.selection import ResultSelection
    from jmsim.report.study.view import View

SUFFIXES = {".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".html": "html", ".htm": "html"}
OPTIONS = (
    click.option(
        "--format",
        type=click.Choice(list(dict.fromkeys(SUFFIXES.values()))),
        help="By default text, or what the ending of --out implies.",
    ),
    out_option,
    force_option,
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
    encoding_option,
)


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class ReportRequest:
    """The report that these options ask for."""

    selection: "ResultSelection"
    format: str
    out: Path | None
    figures: Path | None
    figure_format: str
    outputs: Outputs

    @classmethod
    def read(cls, options: dict[str, Any], *inputs: Path | None) -> "ReportRequest":
        from jmsim.report.study.selection import ResultSelection

        out, figures, outputs = options["out"], options["figures"], Outputs(inputs, options["force"])
        if options["figure_format"] and not figures:
            raise click.UsageError("--figure-format needs a folder; give one with --figures")
        if out and out.suffix.lower() == ".parquet":
            raise InputError(f"{out}: a report is text; end the name in one of {', '.join(SUFFIXES)}")
        outputs.claim(out, output.REPORT)
        filters = {name: options[name] for name in ("parameters", "methods", "cells", "common", "reference")}
        selection = ResultSelection(**filters, measures=options["measures"] or ())
        format = options["format"] or SUFFIXES.get(out.suffix.lower() if out else "", "text")
        return cls(selection, format, out, figures, options["figure_format"] or "pdf", outputs)

    def write(self, views: Sequence["View"], text: Callable[[], str] | None, command: str = "") -> None:
        """Print or save `text`, or else the page; and save any figures."""
        if text:
            self._deliver(text())
            if not self.figures:
                return
        from jmsim.report.study.gallery import Gallery
        from jmsim.report.study.page import render_page
        from jmsim.report.writers.figures import encode

        galleries = [Gallery.of(view, self.selection) for view in views]
        if not text:
            self._deliver(render_page(views, galleries, self.selection, command))
        if self.figures:
            self.figures.mkdir(parents=True, exist_ok=True)
            names: set[str] = set()
            for view, gallery in zip(views, galleries, strict=True):
                for name, figure in gallery.files(view.name, names):
                    path = self.figures / f"{name}.{self.figure_format}"
                    self.outputs.claim_figure(path)
                    self.outputs.save(path, encode(figure, self.figure_format))
            click.echo(f"Saved {len(names)} figures in {self.figures}", err=True)

    def _deliver(self, text: str) -> None:
        if self.out:
            self.outputs.save(self.out, text.encode())
        else:
            click.echo(text, nl=False)
