import csv
import io
import math

import pytest

from jmsim.errors import InputError
from jmsim.report.study.comparison import render_comparison
from jmsim.report.study.matching import compare
from jmsim.report.study.published import read_published

HEADER = "setting,parameter,method,estimate,replicates"
CELLS = [{}, {"design.N": 100}, {"design.truncation": True}]


@pytest.fixture
def paper(tmp_path):
    def read(*lines, names=None):
        (tmp_path / "paper.csv").write_text("\n".join(lines))
        (tmp_path / "names.yaml").write_text(names or "")
        return read_published(tmp_path / "paper.csv", names and tmp_path / "names.yaml")

    return read


def test_the_difference_counts_both_monte_carlo_errors(study, paper):
    # Ours, from 4 replicates: estimate -0.9, SD^2 1/15, coverage 3/4. Theirs are rounded by up to 0.0005.
    published = paper(
        "parameter,method,Estimate,Sample SE,coverage,replicates", "death.coef.value(z),jm,-1.500,0.500,0.900,100"
    )
    (found,) = compare([study()], published)
    assert {name: difference.z for name, difference in found.differences.items()} == pytest.approx(
        {
            "estimate": 0.5995 / math.sqrt(1 / 60 + 0.25 / 100),
            "sample_se": (math.sqrt(1 / 15) - 0.4995) / math.sqrt(1 / 90 + 0.25 / 198),
            "coverage": -0.1495 / math.sqrt(3 / 64 + 0.09 / 100),
        }
    )
    text = render_comparison([study()], published, "text")
    assert "4.3*" in text
    assert "Of 3 numbers compared, 2 agree" in text


def precise(row):
    """Estimates of z.coef.t with mean 2.0401, and a Monte Carlo SE of 0.0001."""
    return {"estimate": 2.04 + 0.0002 * (row["replicate"] - 2)} if row["parameter"] == "z.coef.t" else None


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [("2.0", True), ("2.04", True), ("2.00", False), ("2.1", False), ("20e-1", True), ("2.045", False)],
)
def test_a_published_figure_stands_for_all_that_round_to_it(study, paper, printed, agrees):
    (found,) = compare([study(edit=precise)], paper(HEADER, f"base,z.coef.t,jm,{printed},1000"))
    assert found.differences["estimate"].disagrees != agrees


def test_a_whole_number_among_decimals_has_only_lost_its_zeros(study, paper):
    published = paper(f"{HEADER},coverage", "base,z.coef.t,jm,2,1000,1", "base,z.coef.t,jm,2.04,1000,")
    assert (published[0].rounding["estimate"], published[0].rounding["coverage"]) == pytest.approx((0.005, 0.005))
    assert [c.differences["estimate"].disagrees for c in compare([study(edit=precise)], published)] == [True, False]


@pytest.mark.parametrize(("other", "rounding"), [("0.301", 0.0005), ("0.310", 0.05)])
def test_a_table_with_no_trailing_zero_at_all_has_lost_them(paper, other, rounding):
    figures = ["0.2", other, *(f"0.{number}" for number in range(401, 465, 2))]
    published = paper(HEADER, *(f"base,z.coef.t,jm,{figure},1000" for figure in figures))
    assert published[0].rounding["estimate"] == pytest.approx(rounding)


def test_a_share_of_one_still_has_a_monte_carlo_error(study, paper):
    (found,) = compare([study()], paper("parameter,method,power,replicates", "z.coef.t,jm,0.900,996"))
    pooled = (4 + 0.9 * 996) / 1000
    assert found.differences["power"].z == pytest.approx(0.0995 / math.sqrt(pooled * (1 - pooled) * (1 / 4 + 1 / 996)))


def test_their_error_is_as_printed_or_else_ours_at_their_replicates(study, paper):
    published = paper("parameter,method,bias,bias_mcse,replicates", "z.coef.t,jm,0,0.01,16", "z.coef.t,jm,0,,16")
    printed, scaled = (found.differences["bias"] for found in compare([study()], published))
    assert printed.published_mcse == 0.01
    assert scaled.published_mcse == pytest.approx(scaled.simulated_mcse / 2)


@pytest.mark.parametrize(
    ("setting", "cell"),
    [("base", "c0"), ("", "c0"), ("N=50", "c0"), ("design.N = 1e2", "c1"), ("N=50; truncation=true", "c2")]
    + [(setting, None) for setting in ("N=70", "N=100; truncation=true", "large")],
)
def test_a_setting_finds_its_own_cell_and_no_other(study, paper, setting, cell):
    published = paper("setting,parameter,method,estimate,replicates", f"{setting},z.coef.t,jm,2,100")
    (found,) = compare([study(cells=CELLS)], published)
    assert found.record.get("cell") == cell


def test_base_is_not_matched_to_a_cell_with_a_setting_that_the_paper_varies(study, paper):
    published = paper(HEADER, "base,z.coef.t,jm,2,100", "N=100,z.coef.t,jm,2,100")
    base, larger = compare([study(cells=CELLS[1:2])], published)
    assert base.unmatched == "demo has no cell 'base'; it has 'N=100'"
    assert larger.record["cell"] == "c0"


@pytest.mark.parametrize("cells", [CELLS, CELLS[:1]])
def test_a_setting_of_the_whole_study_is_ignored_and_named(study, paper, cells):
    results = [study(cells=[cell | {"design.sampler": "exact"} for cell in cells])]
    published = paper(HEADER, "base,z.coef.t,jm,2,100", "N=100,z.coef.t,jm,2,100")
    assert [c.record.get("cell") for c in compare(results, published)] == ["c0", "c1" if cells[1:] else None]
    assert "was given design.sampler=exact" in render_comparison(results, published, "text")


def test_rows_with_one_reason_share_a_line_that_tells_the_cells_apart(study, paper):
    long = "model.events.a_rather_long_name_for_an_event.baseline"
    results = [study(cells=[{"design.sampler": "exact", long: name} for name in ("weibull", "gompertz")])]
    published = paper(HEADER, *["N=70,z.coef.t,jm,2,100"] * 3, "N=80,t,jm,2,100", "N=70,t,jm,2,100")
    text = " ".join(render_comparison(results, published, "text").split())
    assert text.count("no cell 'N=70'") == 1
    assert "Lines 2-4, 6 (4 rows)" in text
    assert "baseline=weibull'" in text
    assert "baseline=gompertz'" in text
    assert "sampler" not in text


def test_agreement_is_counted_by_design_and_table(study, paper):
    rows = "a,1,t,jm,2.1,100", "a,2,t,jm,9,100", "a,2,t,other,2,100", "b,3,t,jm,2.1,100"
    published = paper("design,table,parameter,method,estimate,replicates", *rows)
    text = " ".join(render_comparison([study(name="a"), study(name="b")], published, "text").split())
    assert "a Table 1 1 1 1 1 Table 2 2 1 1 0 All 3 2 2 1 b All 1 1 1 1" in text


def test_names_are_translated_and_a_designs_own_win(study, paper):
    published = paper(
        "design,setting,parameter,method,estimate,replicates",
        "A,cut,slope,JM,2,100",
        "B,n=100,slope,JM,2,100",
        names="""
            settings: {cut: design.truncation=true, n: design.N}
            parameters: {slope: z.coef.t}
            methods: {JM: jm}
            designs: {A: {study: demo}, B: {study: demo, methods: {JM: jm_linear}}}
        """,
    )
    found = compare([study(["jm", "jm_linear"], cells=CELLS), study(name="other")], published)
    assert [(c.record["cell"], c.record["method"]) for c in found] == [("c2", "jm"), ("c1", "jm_linear")]


@pytest.mark.parametrize("format", ["text", "markdown", "latex", "csv"])
def test_every_unmatched_row_is_listed_with_its_reason(study, paper, format):
    published = paper(
        "design,parameter,true,method,estimate,replicates",
        "demo,z.coef.t,2,jm,2,100",
        "dem,z.coef.t,2,jm,2,100",
        "demo,z.coef.tt,2,jm,2,100",
        "demo,z.coef.t,2,nts,2,100",
        "demo,z.coef.t,5,jm,2,100",
    )
    text = " ".join(render_comparison([study()], published, format).split())
    for reason in "did you mean 'demo'", "did you mean 'z.coef.t'", "a method 'nts'", "their truth is 5":
        assert reason in text


def test_csv_has_a_row_for_each_published_number(study, paper):
    published = paper("table,parameter,method,estimate,se,replicates", "4.10,t,jm,2,,9", "4.10,t,x,2,0.1,9")
    rows = list(csv.DictReader(io.StringIO(render_comparison([study()], published, "csv"))))
    assert [(row["table"], row["measure"], row["theirs"], bool(row["z"])) for row in rows] == [
        ("4.10", "estimate", "2.0", True),
        ("4.10", "estimate", "2.0", False),
        ("4.10", "se", "0.1", False),
    ]


@pytest.mark.parametrize(
    ("lines", "names", "message"),
    [
        (["parameter,method,coverage,replicates", "a,jm,95,9"], None, r"paper.csv:2: coverage is '95'.*proportion"),
        (["parameter,method,se,replicates", "a,jm,1,"], None, r"paper.csv:2: replicates is missing"),
        (["parameter,method,se,replicates", "a,jm,-1,9"], None, r"paper.csv:2: se is '-1'.*negative"),
        (["parameter,method,se", "a,jm,1"], None, "no column 'replicates'"),
        (["parameter,method,replicates", "a,jm,9"], None, "nothing to compare"),
        (["parameter,method,se,replicates", "a,jm,1,9"], "\nmethod: {}", r"names.yaml:2: .*did you mean 'methods'"),
    ],
)
def test_a_bad_table_is_refused_by_line(paper, lines, names, message):
    with pytest.raises(InputError, match=message):
        paper(*lines, names=names)
