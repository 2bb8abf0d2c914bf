"""How many replicates were run, used and lost, as tables show them."""

from collections.abc import Iterable
from dataclasses import dataclass

from jmsim.study.measures.measures import Record, unused_counts
from jmsim.study.measures.replicates import LEFT_OUT


@dataclass(frozen=True)
class CountLabel:
    """The heading of one count of replicates."""

    text: str
    is_failure: bool = False


def replicate_counts(record: Record) -> dict[CountLabel, int]:
    counts = {CountLabel("Run"): record["replicates"], CountLabel("Used"): record["used"]}
    if record["boundary"]:
        counts[CountLabel("On the boundary")] = record["boundary"]
    if left_out := unused_counts(record).get(LEFT_OUT):
        counts[CountLabel("Left out by --common")] = left_out
    failed = {CountLabel(f"Failed: {reason}", is_failure=True): count for reason, count in failures(record).items()}
    return counts | failed


def failures(record: Record) -> dict[str, int]:
    """The number of fits that failed for each reason."""
    return {reason: count for reason, count in unused_counts(record).items() if reason != LEFT_OUT}


def failures_last(labels: Iterable[CountLabel]) -> list[CountLabel]:
    """The distinct labels in order of first appearance, with those of failures at the end."""
    return sorted(dict.fromkeys(labels), key=lambda label: label.is_failure)
