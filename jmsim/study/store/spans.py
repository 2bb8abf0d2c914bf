"""Sets of replicates, held as ranges so that their size costs no memory."""

from collections.abc import Iterable


def union(spans: Iterable[range]) -> list[range]:
    """The same replicates as the fewest ranges, in order."""
    merged: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged


def missing(wanted: range, stored: Iterable[range]) -> list[range]:
    """The parts of `wanted` that are not stored, in order."""
    gaps, start = [], wanted.start
    for span in union(span for span in stored if overlap(span, wanted)):
        gaps.append(range(start, span.start))
        start = span.stop
    return [gap for gap in (*gaps, range(start, wanted.stop)) if gap]


def overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def count(spans: Iterable[range]) -> int:
    """How many distinct replicates there are."""
    return sum(map(len, union(spans)))
