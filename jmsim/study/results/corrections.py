"""Which stored results come from code that has since been corrected.

Release 0.2.0 and earlier recorded no versions. Their results count as version 1, which gives the right answer, since
every method that is past its first version has been corrected after 0.2.0.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from jmsim.release import release_in_words
from jmsim.study.store.code import CodeVersion
from jmsim.study.store.pieces import Footer, packages
from jmsim.study.store.plans import PlannedSeries


@dataclass(frozen=True)
class Outdated:
    """A series that this release would compute differently."""

    wanted: PlannedSeries
    releases: Sequence[str]  # Those that computed it.


def outdated(wanted: PlannedSeries, footers: Sequence[Footer]) -> Outdated | None:
    """The series as outdated, if its method has since been corrected. `footers` are those of its pieces."""
    releases, code = packages(footers).get("jmsim", []), wanted.cell.code.get(wanted.method)
    if not footers or (code and releases == [version("jmsim")]):
        return None
    from jmsim.study.cells.cell import is_corrected  # It imports the models, which results of this release never need.

    return Outdated(wanted, releases) if is_corrected(code or CodeVersion(use=_use(wanted))) else None


def sentence(corrected: Iterable[Outdated]) -> str | None:
    """A sentence that names the corrected methods, or None if there are none."""
    listed = list(corrected)
    if not listed:
        return None
    *labels, last = dict.fromkeys(entry.wanted.method for entry in listed)
    methods = " and ".join(filter(None, [", ".join(labels), last]))
    origin = release_in_words(release for entry in listed for release in entry.releases)
    subject = "these methods have" if labels else "this method has"
    return f"The results of {methods} come from {origin}, and {subject} since been corrected."


def _use(wanted: PlannedSeries) -> str:
    varied = wanted.cell.settings.get(f"methods.{wanted.method}.use")
    entry = wanted.cell.settings.get(f"methods.{wanted.method}", wanted.entry) or {}
    return str(varied or entry.get("use") or wanted.method)
