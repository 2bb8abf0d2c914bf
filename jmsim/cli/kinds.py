"""The kinds of file that commands write, and how to tell each from a user's own."""

import re
from dataclasses import dataclass
from pathlib import Path

from jmsim.errors import InputError


@dataclass(frozen=True)
class Kind:
    name: str
    sign: str | None = None  # A pattern that the file's content starts with.
    receipted: bool = False  # A user's own could look just the same, so its checksum is noted on writing.
    parquet: bool = False  # Whether it may be Parquet, whose column names then stand for the CSV header.

    @property
    def replaceable(self) -> bool:
        return bool(self.sign or self.receipted)

    def shows_in(self, content: bytes) -> bool:
        if self.parquet and content.startswith(b"PAR1"):
            content = _header(content)
        return bool(self.sign and re.match(self.sign.encode(), content))


def _header(parquet: bytes) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from jmsim.report import csv

    try:
        return csv.write(pq.read_schema(pa.BufferReader(parquet)).names, []).encode()
    except (pa.ArrowException, OSError):
        return b""


_PAGE = r'<!DOCTYPE html>\n(.*\n){5}<title>.*</title>\n<link rel="icon" href="data:,">\n'
_JSON = r'\{\r?\n  "format_version": \d+,\r?\n  '
_OPENINGS = (
    r"% Needs \\usepackage\{booktabs\}\n",
    r"(?:## )?(?P<study>.+)\n(?:=+\n)?\n(?s:.*?)(?m:^)(?P=study)[,:]\s",  # A heading, which a caption repeats.
    r"(?:(?:Only replicates on|Precision gain is) (?:.+\n)+\n)*(?:.+\n){0,9}?.*%\sintervals\.\n",
)
_REPORTS = (
    # From its first line to its legend, since a manuscript may quote a report.
    rf"(?>{'|'.join(_OPENINGS)})(?s:.*)\n\nMonte Carlo SEs are in parentheses\. (?:.+\n)+\Z",
    r"(?:% Needs .*\n\n)?(?:> \*\*|\\textbf\{)?The study .* is unfinished: .* jmsim status ",
    r"(?:% Needs .*\n\n)?(?:## |\\subsection\*\{)?Comparison with published results\W+[\d,]+ of [\d,]+ published rows",
    r".*,se_error_percent_mcse,.*,used_se,used_interval,",
    r".*,our_scenario,our_cell,our_parameter,",
    _PAGE,
)

SCENARIO = Kind("scenario")  # It is there to be edited, so an old one is somebody's work.
POOL = Kind("pool")  # An older scenario may still draw on it.
DATA = Kind("simulated table", receipted=True)
FIT = Kind("fit", _JSON + '"(status|fits)": ')
POWER = Kind("search for power", _JSON + '"parameter": ')
REPORT = Kind("report", "|".join(_REPORTS))
PAGE = Kind("page", _PAGE)
CLUSTERS = Kind("table of clusters", "method,effect,cluster,estimate,sd,lower,upper\n")
BASELINE = Kind("baseline hazard", "method,baseline,time,jump,cumulative\n")
RESIDUALS = Kind("table of residuals", "part,name,id,imputation,t,", parquet=True)
CURVES = Kind("table of curves", "name,plot,stratum,x,observed,expected,", parquet=True)
PREDICTIONS = Kind(
    "prediction",
    r'Given all that is known at time |id,t,(survival,lower,upper[,\n]|.*\.value\.upper"?\n)',
    parquet=True,
)
_FIGURES = {
    # Matplotlib dates its files unless told not to, and an editor rewrites these lines.
    "pdf": Kind("figure", r"%PDF(?s:.*)<< /Creator \(Matplotlib [^)]*\)\s/Producer \([^)]*\) >>"),
    "svg": Kind("figure", r"<\?xml .*\n<!DOCTYPE svg .*\n.*\n<svg .*\n <defs>\n(?s:.*)'DejaVu Sans', 'Verdana'"),
    "png": Kind("figure", receipted=True),
}


def figure_format(path: Path) -> str:
    if (ending := path.suffix.lower()[1:]) not in _FIGURES:
        raise InputError(f"{path}: end the name of a figure in .png, .pdf or .svg")
    return ending


def figure(path: Path) -> Kind:
    return _FIGURES[figure_format(path)]
