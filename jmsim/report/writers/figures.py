"""One style for every figure, and files that depend only on what was drawn."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.rcsetup
import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from jmsim.numerics.arrays import Array
from jmsim.report.writers.layout import one_line

# Okabe and Ito's palette, less the yellow that white paper hides. Shapes and dashes repeat what colour says.
BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
INK, GREY, PALE = "#222222", "#777777", "#e4e4e4"
COLOURS = (BLUE, RED, GREEN, PINK, ORANGE, SKY, INK)
MARKERS = "os^Dv"
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
WIDTH = 7.0  # inches: a journal's full text width

STYLE: dict[str, Any] = {
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "figure.labelsize": 8.5,
    "font.family": ["sans-serif"],
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # Matplotlib measures the first; the second is as wide.
    "font.size": 8.5,
    "grid.color": PALE,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "jmsim",
    "text.parse_math": False,  # Or $ would start mathematics. A log axis therefore needs a plain formatter.
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
}
UNDATED: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "png": {},
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
}


@contextmanager
def style() -> Iterator[None]:
    """Draw inside this, or decorate a function with `@style()`. The user's matplotlibrc has no effect."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def new(width: float = WIDTH, height: float = 3.2) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def look(position: int, **changes: Any) -> dict[str, Any]:
    """The colour, marker and dashes of a series, as keywords of `plot`."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "marker": MARKERS[position % len(MARKERS)],
        "linestyle": DASHES[position % len(DASHES)],
    } | changes


def legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Put a legend below the figure. Labels are passed apart, or Matplotlib would drop one that starts with _."""
    texts = list(map(one_line, labels))
    across = int(figure.get_figwidth() / (0.6 + 0.075 * max(map(len, texts))))
    figure.legend(handles, texts, loc="outside lower center", ncols=max(1, min(len(texts), across)))


def encode(figure: Figure, format: str) -> bytes:
    """The figure as a pdf, svg or png file."""
    buffer = io.BytesIO()
    with style(), warnings.catch_warnings():
        if format == "svg":  # The viewer's fonts draw its text.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(buffer, format=format, metadata=UNDATED[format])
    return buffer.getvalue()


def inline(figure: Figure) -> str:
    """An <svg> element for a page, without the groups' ids, which every figure repeats."""
    text = encode(figure, "svg").decode()
    return re.sub(r"(?m)^ +(?=<)", "", re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :]))


def label(text: str, limit: int, width: int | None = None) -> str:
    """Text less its middle, if over `limit`, and wrapped at `width`. Like names differ at their ends."""
    text = one_line(text)
    if len(text) > limit:
        text = f"{text[: limit // 2]}…{text[len(text) - (limit - 1) // 2 :]}"
    return textwrap.fill(text, width) if width else text


def strokes(x0: Array, x1: Array, y0: Array, y1: Array) -> tuple[Array, Array]:
    """Many segments as one broken line, which is far smaller and quicker than an element for each."""
    gap = np.full(len(x0), np.nan)
    return np.column_stack([x0, x1, gap]).ravel(), np.column_stack([y0, y1, gap]).ravel()
