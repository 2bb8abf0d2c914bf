"""The correlations of over six random effects are shown as matrices."""

import re
from dataclasses import replace
from itertools import combinations

import pyarrow as pa
import pytest

import jmsim
from jmsim.inference.fit import Fits
from jmsim.report.study.gallery import Gallery
from jmsim.report.study.page import render_page
from jmsim.report.study.selection import ResultSelection
from jmsim.report.study.study import render
from jmsim.report.study.view import view_table


def correlations(count, stem="y"):
    """Each one's truth and spread. The `study` fixture makes the bias half the spread, so j/100 in row j."""
    pairs = combinations(range(1, count + 1), 2)
    return {f"rho({stem}{k}.t, {stem}{j}.t)": (0.2, j / 50) for k, j in pairs}


def words(text, label):
    return [line.split() for line in re.findall(rf"(?m)^  {re.escape(label)} +(.*)$", text)]


def test_a_study_has_a_summary_and_matrices_of_bias_and_coverage(study):
    text = render([study(["jm", "nts"], correlations(7))], "text")
    assert "21 correlations of 7 random effects" in text and "rho(y" not in text
    assert words(text, "Bias, mean") == [["0.053"] * 2]  # the sum of j (j - 1) / 100, over 21
    assert words(text, "Bias, lowest") + words(text, "Bias, highest") == [["0.020"] * 2, ["0.070"] * 2]
    assert words(text, "3. y3.t") == [["0.03", "0.03", "-"], ["75.0", "75.0", "-"]] * 2


def test_six_effects_keep_their_rows_even_beside_a_larger_block(study):
    text = render([study(parameters=correlations(6, "a") | correlations(7))], "text")
    assert (text.count("rho(a"), text.count("rho(y")) == (15, 0)


def test_a_method_that_correlates_few_effects_keeps_its_rows(study):
    results = study(["jm", "nts"], correlations(7))
    rows = results.summary.to_pylist()
    kept = [row["method"] == "jm" or row["parameter"] == "rho(y1.t, y2.t)" for row in rows]
    text = render([replace(results, summary=results.summary.filter(kept))], "text")
    assert re.findall(r"rho\(y.*\)", text) == ["rho(y1.t, y2.t)"]


def test_chosen_parameters_and_csv_keep_every_row(study):
    results = [study(parameters=correlations(7))]
    assert render(results, "text", every_row=True).count("rho(y") == render(results, "csv").count("rho(y") == 21


def test_the_measures_asked_for_get_the_matrices(study):
    text = render([study(parameters=correlations(7))], "text", ["estimate"])
    assert words(text, "3. y3.t") == [["0.23", "0.23", "-"]]


def test_forty_effects_fit_a_terminal_with_each_correlation_once(study):
    text = render([study(parameters=correlations(40))], "text")
    assert max(map(len, text.splitlines())) <= 100 and len(text.splitlines()) < 300
    assert sum(row.count("75.0") for j in range(1, 41) for row in words(text, f"{j}. y{j}.t")) == 780


def test_latex_cuts_a_matrix_that_is_longer_than_a_page(study):
    tables = render([study(parameters=correlations(60))], "latex").split(r"\begin{table}")
    assert max(table.count(r"\quad") for table in tables) == 46
    assert sum(table.count("$75.0$") for table in tables[2:]) == 60 * 59 // 2


@pytest.mark.parametrize(("format", "label"), [("latex", r"3. \textless{}b\&3.t"), ("markdown", "3. &lt;b&amp;3.t")])
def test_labels_stay_text(study, format, label):
    assert label in render([study(parameters=correlations(7, "<b&"))], format)


def test_a_page_has_matrices_with_faults_marked_unless_parameters_are_chosen():
    rows = [
        {"replicate": i, "method": "jm", "parameter": name, "truth": 0.0, "estimate": 0.5 + i / 100, "se": 0.1}
        | {"status": "ok"}
        for name in ["y.sigma", *correlations(7, "<b>")]
        for i in range(1, 6)
    ]

    def page(selection):
        view = view_table("t", pa.Table.from_pylist(rows), ["method", "parameter"], 0.95, selection)
        return render_page([view], [Gallery({}, None)], selection)

    html = page(ResultSelection())
    assert "<th>2. &lt;b&gt;2.t</th><td><mark>0.530</mark></td>" in html
    assert "<dt>21 correlations of 7 random effects</dt><dd>0</dd>" in html
    assert "<b>" not in html and "rho(&lt;" not in html
    assert page(ResultSelection(parameters=["rho(*"])).count("<dt>rho(") == 21


@pytest.fixture(scope="module")
def fit():
    scenario = {
        "model": {"markers": {"y1..y4": {"fixed": "1 + t", "random": "1 + t"}}},
        "truth": {
            "y1..y4": {"coef": {"Intercept": 0, "t": 1}, "tau": {"Intercept": 1, "t": 0.5}, "sigma": 0.3},
            "rho": {"within": 0.3, "between": 0.1},
        },
        "design": {"N": 60, "visits": [0, 1, 2, 3]},
    }
    return jmsim.fit(scenario, jmsim.simulate(scenario))


def test_a_fit_shows_sds_and_correlations_with_their_errors_in_a_matrix(fit):
    text = str(fit)
    row = [float(word.strip("()")) for word in words(text, "3. y2.Intercept")[0]]
    shown = map(fit.parameters.get, ["rho(y1.Intercept, y2.Intercept)", "rho(y1.t, y2.Intercept)", "y2.tau.Intercept"])
    assert row == pytest.approx([x for estimate in shown for x in (estimate.estimate, estimate.se)], abs=0.005)
    assert "rho(" not in text and max(map(len, text.splitlines())) <= 100
    assert sum(name.startswith("rho(") for name in fit.to_dict()["parameters"]) == 28


def test_fits_side_by_side_leave_the_correlations_to_their_matrices(fit):
    text = str(Fits(a=fit, b=replace(fit, method="b")))
    assert "rho(" not in text and text.count("SDs on the diagonal") == 2
