from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.errors import InputError
from jmsim.study.plan.schedule import Shard, Task, schedule, undone


def cell(name, replicates, **costs):
    """All that scheduling looks at."""
    methods = {label: SimpleNamespace(cost=cost) for label, cost in costs.items()}
    scenario = SimpleNamespace(replicates=replicates)
    return SimpleNamespace(cell=SimpleNamespace(id=name, scenario=scenario), methods=methods)


def shards(cells, count):
    return [schedule(cells, Shard(index, count)) for index in range(1, count + 1)]


def spread(loads):
    return max(loads) / (sum(loads) / len(loads))


@given(st.lists(st.tuples(st.integers(1, 60), st.floats(0, 100)), min_size=1, max_size=4), st.integers(1, 9))
def test_shards_share_out_every_replicate_exactly_once(sizes, count):
    cells = [cell(name, replicates, jm=cost) for name, (replicates, cost) in enumerate(sizes)]
    done = Counter((t.cell.cell.id, r) for tasks in shards(cells, count) for t in tasks for r in t.replicates)
    assert done == {(name, r + 1): 1 for name, (replicates, _) in enumerate(sizes) for r in range(replicates)}


@pytest.mark.parametrize("count", [2, 5, 7, 10, 40])
def test_shards_are_level_across_cheap_and_dear_cells(count):
    cells = [cell(name, 1000, jm=cost) for name, cost in enumerate([1e-4, 0.5, 1e-3, 0.02, 0.2])]
    assert spread([sum(task.microseconds for task in tasks) for tasks in shards(cells, count)]) < 1.1


@pytest.mark.parametrize("count", [2, 5, 7, 10])
def test_shards_are_level_when_only_part_of_the_study_is_left(count):
    parts = shards([cell(name, 1000, jm=0.1) for name in range(10)], count)
    assert spread([sum(task.cell.cell.id == 9 for task in tasks) for tasks in parts]) < 1.25
    assert spread([sum(task.replicates[0] > 500 for task in tasks) for tasks in parts]) < 1.25


def test_even_a_small_study_gives_every_shard_work():
    assert all(shards([cell("a", 20, jm=0.001)], 7))


@pytest.mark.parametrize(
    ("cells", "replicates", "cost", "seconds"), [(1, 500, 0.02, 1), (200, 5000, 0.02, 20), (20, 5000, 2, 60)]
)
def test_tasks_take_a_second_and_grow_with_the_study_up_to_a_minute(cells, replicates, cost, seconds):
    tasks = schedule([cell(name, replicates, jm=cost) for name in range(cells)], Shard())
    assert max(task.microseconds for task in tasks) == seconds * 1_000_000


def test_a_cheap_method_does_not_make_a_task_too_big_for_memory():
    assert max(len(task.replicates) for task in schedule([cell("a", 10**7, jm=1e-6)], Shard())) == 10_000


ranges = st.lists(st.builds(range, st.integers(1, 30), st.integers(1, 30)), max_size=3)


@given(ranges, ranges)
def test_what_is_left_of_a_task_is_exactly_what_is_not_stored(first, second):
    stored = {"a": first, "b": second}
    left = undone(Task(None, range(5, 25), ("a", "b")), stored)
    assert sorted((label, r) for task in left for label in task.labels for r in task.replicates) == [
        (label, r) for label in stored for r in range(5, 25) if not any(r in span for span in stored[label])
    ]


@pytest.mark.parametrize("text", ["0/3", "4/3", "3", "1/0", "a/b", "-1/2", "/7", "1/2/3", "1/999999999"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(InputError, match="I from 1 to K"):
        Shard.parse(text)
