import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from jmsim.errors import InputError
from jmsim.spec.yaml.document import MAX_BYTES, parse_yaml, read_yaml


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("010", 10), ("1_000", 1000), ("1:30", "1:30"), ("2020-01-02", "2020-01-02"), ("'1'", "1")],
)
def test_scalars_mean_what_they_appear_to(text, value):
    assert parse_yaml(f"x: {text}", "f")[0] == {"x": value}


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text("abno: -#,[", max_size=5),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abN.", min_size=1), inner),
        max_leaves=8,
    ),
    st.booleans(),
)
def test_what_pyyaml_writes_is_read_back(data, flow):
    assert parse_yaml(yaml.safe_dump(data, default_flow_style=flow), "f")[0] == data


def test_aliases_and_merges_work_and_own_keys_win():
    data, lines = parse_yaml("a: &a {x: 1, y: 2}\nb:\n  y: 3\n  <<: *a\n", "f")
    assert (data["b"], lines["b", "y"]) == ({"x": 1, "y": 3}, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  N: 1\n  N: 2", "f:3: a.N: duplicate key, also on line 2"),
        ("a: 1\nb: {terms: value(z, lag=1)}", "f:2: b: .*comma.*quote"),
        ("a: {sigma: 0,5}", "f:1: a: .*0.5"),
        ("a: 1\nterms: `my age` + arm", "f:2: .*quote.*backtick"),
        ("coef: {drug[ddI]: 1}", "f:1: .*quote"),
        ("a: [1, 2\nb: 3\nc: 4", "f:1: .*brackets"),
        ("a:\n\tb: 1", "f:2: .*tabs"),
        ("a: !!python/object/apply:os.getcwd []", "f:1: a: .*plain data"),
        ("a: 1\n---\nb: 1", "one scenario"),
        ("a: 1\nb: \0", "f:2: .*control character"),
        ("a: &a [*a]", "refers to itself"),
        pytest.param("a: " + "[" * 5000, "nested over 30", id="nesting"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "f")


def test_aliases_cannot_multiply_without_bound():
    levels = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 12)]
    with pytest.raises(InputError, match="over 100,000 values"):
        parse_yaml("\n".join(["a0: &a0 1", *levels]), "f")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"#" * (MAX_BYTES + 1), "limit"), (b"a: 1\n# \xe9", ":2: is not UTF-8")],
    ids=["size", "encoding"],
)
def test_a_file_must_be_small_utf8_text(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_yaml(tmp_path / "f")
