"""Cutting a study into tasks and sharing them between shards.

Only the scenario and the number of shards decide either, never the machine, the number of workers or
what is already stored, so jobs that never talk to each other agree.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from jmsim.errors import InputError
from jmsim.study.cells.cell import PreparedCell
from jmsim.study.store import spans

# A task takes a second, or longer in a big study, so that it has about TASKS of them. It never takes
# over a minute (or one replicate), since that is what a killed worker loses.
SHORTEST, LONGEST, TASKS = 1_000_000, 60_000_000, 1000
TASKS_A_SHARD = 8  # At least, so that shards differ by about an eighth at most.
MOST_REPLICATES = 10_000  # In a task, which bounds the memory of its results.
MOST_SHARDS = 100_000
GOLDEN = 2654435769  # 2^32 / the golden ratio


@dataclass(frozen=True)
class Shard:
    index: int = 1  # From 1.
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
            raise InputError(
                f"--shard '{text}': write I/K, such as 2/7, with I from 1 to K and K at most {MOST_SHARDS:,}"
            )
        return cls(int(match[1]), int(match[2]))


@dataclass(frozen=True)
class Task:
    """Some methods on consecutive replicates of a cell. It is stored as one piece for each method."""

    cell: PreparedCell
    replicates: range
    labels: tuple[str, ...]

    @property
    def microseconds(self) -> int:
        """The rough cost, as a whole number so that no machine rounds a boundary differently."""
        each = sum(max(1, round(self.cell.methods[label].cost * 1e6)) for label in self.labels)
        return each * len(self.replicates)

    def __str__(self) -> str:
        return f"replicates {self.replicates[0]}-{self.replicates[-1]} of cell {self.cell.cell.id}"


def schedule(cells: Sequence[PreparedCell], shard: Shard) -> list[Task]:
    """All of a shard's tasks, cell by cell."""
    wholes = [Task(cell, range(1, cell.cell.scenario.replicates + 1), tuple(cell.methods)) for cell in cells]
    total = sum(whole.microseconds for whole in wholes)
    size = min(max(total // TASKS, SHORTEST), LONGEST)
    if shard.count > 1:
        size = max(1, min(size, total // (TASKS_A_SHARD * shard.count)))
    tasks = [task for whole in wholes for task in cut(whole, size)]
    return [task for task, owner in zip(tasks, _owners(tasks, shard.count), strict=True) if owner == shard.index]


def undone(task: Task, stored: Mapping[str, Sequence[range]]) -> Iterator[Task]:
    """What is left of a task, given each label's stored replicates."""
    gaps = {label: spans.missing(task.replicates, stored[label]) for label in task.labels}
    edges = sorted({edge for each in gaps.values() for gap in each for edge in (gap.start, gap.stop)})
    for start, stop in pairwise(edges):
        if labels := tuple(label for label, each in gaps.items() if any(start in gap for gap in each)):
            yield Task(task.cell, range(start, stop), labels)


def cut(whole: Task, size: int) -> Iterator[Task]:
    """Split a task into equal ones that each cost at most about `size` microseconds."""
    replicates = len(whole.replicates)
    parts = min(replicates, max(-(-whole.microseconds // size), -(-replicates // MOST_REPLICATES)))
    for start, stop in pairwise(replicates * i // parts for i in range(parts + 1)):
        yield Task(whole.cell, whole.replicates[start:stop], whole.labels)


def _owners(tasks: Sequence[Task], shards: int) -> list[int]:
    """Each task's shard: equal shares of the cost, taken from the tasks in golden-ratio order.

    That order distributes any stretch of tasks evenly. Shards therefore stay level when a cell's cost was
    misjudged, and when only a new cell or the later replicates are left to do.
    """
    costs = [task.microseconds for task in tasks]
    owners, spent, total = [0] * len(tasks), 0, sum(costs)
    for i in sorted(range(len(tasks)), key=lambda i: i * GOLDEN % 2**32):
        owners[i] = (2 * spent + costs[i]) * shards // (2 * total) + 1
        spent += costs[i]
    return owners
