from hypothesis import given
from hypothesis import strategies as st

from jmsim.study.store import spans

ranges = st.builds(range, st.integers(1, 30), st.integers(1, 30))


@given(ranges, st.lists(ranges, max_size=6))
def test_ranges_behave_as_sets_do(wanted, stored):
    have = {replicate for span in stored for replicate in span}
    assert [r for span in spans.union(stored) for r in span] == sorted(have)
    assert [r for span in spans.missing(wanted, stored) for r in span] == sorted(set(wanted) - have)
    assert spans.count(stored) == len(have)
    assert len(spans.union(stored)) == sum(replicate - 1 not in have for replicate in have)
