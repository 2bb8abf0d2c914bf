"""Many correlations as a lower triangle, with numbered columns so that it stays narrow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jmsim.report.writers.layout import Entry, Row, RowGroup, Table

MOST_IN_ROWS = 6  # random effects that are correlated with each other; any more are shown as a matrix


@dataclass(frozen=True)
class CorrelationMatrix:
    """Random effects that are correlated with each other."""

    effects: Sequence[str]
    names: Mapping[frozenset[str], str]  # of the correlations, by their pairs of effects

    def table(
        self, caption: str, title: str, entries: Mapping[str, Entry], diagonal: Mapping[str, Entry] | None = None
    ) -> Table:
        """`entries` are by the correlations' names, and those of the `diagonal` by effect."""

        def entry(row: int, column: int) -> Entry:
            if row == column:
                return (diagonal or {}).get(self.effects[row], ("-",))
            name = self.names.get(frozenset((self.effects[row], self.effects[column])), "")
            return entries.get(name, ()) if column < row else ()

        positions = range(len(self.effects))
        rows = [Row(f"{j + 1}. {self.effects[j]}", [entry(j, k) for k in positions]) for j in positions]
        return Table(caption, [str(k + 1) for k in positions], [RowGroup(title, rows)])


def large_matrices(pairs: Mapping[str, Sequence[str]]) -> list[CorrelationMatrix]:
    """The blocks that have too many effects for a row each. `pairs` has each correlation's two effects, by its name."""
    blocks: dict[str, frozenset[str]] = {}
    for pair in pairs.values():
        joined = frozenset(pair).union(*(blocks.get(effect, ()) for effect in pair))
        blocks |= dict.fromkeys([*pair, *joined], joined)
    return [
        CorrelationMatrix(
            [effect for effect in blocks if effect in block],
            {frozenset(pair): name for name, pair in pairs.items() if pair[0] in block},
        )
        for block in dict.fromkeys(blocks.values())
        if len(block) > MOST_IN_ROWS
    ]
