"""What `jmsim status` prints of a stored study."""

from tabulate import tabulate

from jmsim.report.study.records import describe
from jmsim.study.results.status import Progress, Status

_HEADERS = ("cell", "method", "done", "missing", "failed", "")
_ALIGNMENT = ("left", "left", "right", "right", "right", "left")


def render_status(study: Status) -> str:
    done, missing = sum(row.done for row in study.progress), sum(row.missing for row in study.progress)
    state = f"unfinished, {done:,} fits done and {missing:,} missing" if missing else f"finished, {done:,} fits"
    state += ", but out of date" * bool(study.outdated and not missing)
    table = tabulate(list(map(_row, study.progress)), _HEADERS, "plain", disable_numparse=True, colalign=_ALIGNMENT)
    sections = [f"{study.name}: {state}", table]
    if study.outdated:
        sections.append(f"{study.outdated} Run them again.")
    if study.commands:
        sections.append("\n  ".join(["To finish it:", *study.commands]))
    return "\n\n".join(sections)


def _row(progress: Progress) -> list[object]:
    cell, failed = f"{progress.cell} {describe(progress.settings)}", progress.failed
    reasons = ", ".join(f"{reason}: {count}" for reason, count in failed.items())
    return [cell, progress.method, progress.done, progress.missing, sum(failed.values()), reasons]
