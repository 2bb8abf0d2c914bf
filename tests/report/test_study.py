import csv
import io
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from jmsim.report.study.study import render

AWKWARD = ("<script>a&b", "$x$_y_", "a|b*c*", "=1+1", "[a](b)`c`\\", "#50%~^{--}β", "two\nlines")
EXTREME = {"death.rate": (1.5e-7, 2e-8), "z.coef.I(t^2)": (3e12, 2e10), "z.coef.t:" + "x" * 60: (1.0, 0.5)}


def fields(text, label, after=""):
    """The words on the first line with this label."""
    return re.search(rf"^  {label} (.*)$", text[text.index(after) :], re.MULTILINE)[1].split()


def test_methods_stand_side_by_side_with_monte_carlo_errors(study):
    text = render([study(["jm", "nts"])], "text")
    assert re.search(r"^ +jm +nts$", text, re.MULTILINE)
    assert fields(text, "Bias") == ["0.100", "(0.129)"] * 2
    assert fields(text, "Sample SE") == ["0.258", "(0.105)"] * 2
    assert fields(text, "Coverage %") == ["75.0", "(21.7)"] * 2
    assert "demo: 4 replicates, 25.0% censored, 95% intervals" in text


@pytest.mark.parametrize("format", ["text", "markdown", "latex"])
def test_the_warning_comes_first_then_the_notes_then_the_association(study, format):
    results = [study(name="whole", notes=("Mind the sampler.",)), study(unfinished="It is unfinished.")]
    text = render(results, format)
    order = ["It is unfinished.", "whole", "Mind the sampler.", "death.coef.value(z)", "z.coef.t"]
    assert sorted(order, key=text.index) == order


def test_failures_are_counted_by_reason_and_explained(study):
    reasons = {1: "no_events", 2: "no_events", 3: "not_converged", 4: "ok"}
    results = study(["jm", "nts"], edit=lambda row: row["method"] == "nts" and {"status": reasons[row["replicate"]]})
    text = render([results], "text")
    assert fields(text, "Used") == ["4", "1"]
    assert fields(text, "Failed: no_events") == ["0", "2"]
    assert fields(text, "Failed: not_converged") == ["0", "1"]
    assert "no subject had the event" in " ".join(text.split())


def test_a_smaller_denominator_is_shown_at_its_parameter(study):
    def edit(row):
        if row["replicate"] == 1:
            return {"status": "boundary"} | ({"se": None} if row["parameter"] == "z.coef.t" else {})

    text = render([study(edit=edit)], "text")
    assert text.count("With an SE") == 1
    assert fields(text, "With an SE", after="z.coef.t") == ["3"]
    assert fields(text, "On the boundary") == ["1"]


def test_a_method_without_a_truth_is_not_shown_under_another_methods_truth(study):
    text = render([study(["jm", "aft"], edit=lambda row: row["method"] == "aft" and {"truth": None})], "text")
    assert "= -1" not in text
    assert fields(text, "Truth") == ["-1.000", "-"]
    assert fields(text, "Coverage %") == ["75.0", "(21.7)", "-"]


@pytest.mark.parametrize("count", [1, 5, 13])
def test_any_number_of_methods_fits_in_100_columns(study, count):
    methods = [f"method_{i:02}" for i in range(count)]
    text = render([study(methods, EXTREME)], "text")
    assert max(map(len, text.splitlines())) <= 100
    assert re.findall(r"method_\d+", text) == methods
    assert text.count("1.600e-7") == count


def test_each_cell_has_a_table_named_by_its_settings(study):
    text = render([study(cells=[{}, {"design.N": 200}])], "text")
    assert re.findall(r"demo, (.*): 4 replicates", text) == ["design.N=50", "design.N=200"]


def test_labels_stay_text_in_markdown(study):
    markdown = render([study(AWKWARD, dict.fromkeys(AWKWARD, (1.0, 1.0)), name="*a*<b>")], "markdown")
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    labels = [label.replace("\n", " ") for label in AWKWARD]
    assert {"*a*<b>", *labels, *(f"{label} = 1" for label in labels)} <= {child.content for child in inline}
    assert sum(token.type == "th_open" for token in tokens) == 1 + len(AWKWARD)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_and_fits_the_page_whatever_the_labels_and_cells(study, tmp_path):
    parameters = dict.fromkeys(AWKWARD, (-1.0, 0.1)) | EXTREME
    results = [study(AWKWARD, parameters, name="a_b&c"), study(cells=[{"design.N": n} for n in range(60)])]
    (tmp_path / "tables.tex").write_text(render(results, "latex"), encoding="utf-8")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout
    assert not re.search(b"Overfull|too large", done.stdout)


def test_latex_escapes_what_it_would_run(study):
    assert r"\textbackslash{}input\{x\}\_50\%" in render([study([r"\input{x}_50%"])], "latex")


def test_csv_is_tidy_exact_and_inert(study):
    results = [study(["=1+1"], name="plain"), study(cells=[{"design.N": 9}], notes=("Mind, the sampler.",))]
    rows = list(csv.DictReader(io.StringIO(render(results, "csv"))))
    assert [(row["scenario"], row["design.N"], row["method"]) for row in rows[::2]] == [
        ("plain", "", "'=1+1"),
        ("demo", "9", "jm"),
    ]
    assert [float(row["estimate"]) for row in rows[:2]] == results[0].summary["estimate"].to_pylist()
    assert (rows[-1]["censored"], rows[-1]["notes"]) == ("0.25", "Mind, the sampler.")
