import csv
import io
import re
import shlex
import shutil
import subprocess
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

import jmsim
from jmsim.cli.main import main
from jmsim.report.study import plots
from jmsim.report.study.selection import ResultSelection
from jmsim.report.study.view import view_studies, view_table
from jmsim.report.study.zip_plot import ranked
from jmsim.study.descriptive import kaplan_meier
from jmsim.study.measures.measures import summarize
from jmsim.study.measures.replicates import Replicates
from jmsim.study.measures.shortfalls import biased, undercovers

CONFIGS = Path(__file__).parents[2] / "configs"
LABELS = ("<script>x()", "$a_b$", "_first", "a|b", "=1+1")
ASSOCIATION = "dropout.coef.value(z)"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"


def cli(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def tidy(*arguments):
    return list(csv.DictReader(io.StringIO(cli(*arguments, "--format=csv"))))


def words(page):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three cells; in the last, some data sets have no event."""
    vary = [{}, {"design.N": 80}, {"design.N": 8, "design.censoring.fraction": 0.8}]
    out, options = tmp_path_factory.mktemp("results"), {"jobs": 1, "progress": False, "replicates": 30}
    return jmsim.run(
        CONFIGS / "lme_cox.yaml", out=out, methods=["naive", "nts"], settings={"vary": vary}, **options
    ).path


@pytest.fixture(scope="module")
def page(folder):
    return cli("report", folder, "--format=html")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Another program's table, with every label awkward."""
    path, rng = tmp_path_factory.mktemp("table") / "<i>.csv", np.random.default_rng(1)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["$n$", "parameter", "method", "replicate", "truth", "estimate", "se"])
        for cell in LABELS[:2]:
            for method in LABELS:
                writer.writerows([cell, "</svg>$p$", method, r, 1, rng.normal(1), 1] for r in range(20))
    return "summarize", path, "--by=$n$", "--reference=a|b"


def test_the_page_gives_the_design_then_failures_then_results(page):
    headings = re.findall(r"<h[23][^>]*>(.*?)<", page)
    assert headings[1:8] == [
        *("Aims", "Data-generating mechanisms", "Estimands", "Methods", "Performance measures"),
        *("Failures", "Performance"),
    ]
    for caption in "Nested-loop", "Estimates by method", "Lollipop", "Zip plot", "Replicate 1 of":
        assert f"</svg>\n<figcaption>{caption}" in page
    assert "Failed: no_events" in page
    assert f"numpy {np.__version__}" in page


def test_the_pages_own_commands_make_the_same_page(page, tmp_path, monkeypatch):
    commands, scenario = map(unescape, re.findall(r"(?s)<pre>(.*?)</pre>", page))
    monkeypatch.chdir(tmp_path)
    Path("lme_cox.yaml").write_text(scenario)
    run, report = (shlex.split(line)[1:] for line in commands.splitlines())
    cli(*run, "--jobs=1")
    cli(*report)
    assert Path("report.html").read_text(encoding="utf-8") == page


@pytest.mark.parametrize("stored", [True, False])
def test_an_unfinished_study_says_so_first_even_with_nothing_stored(folder, tmp_path, stored):
    shutil.copytree(folder, tmp_path / "copy")
    for path in sorted((tmp_path / "copy/estimates").iterdir())[stored:]:
        path.unlink()
    page = cli("report", tmp_path, "--format=html", "--common")
    assert page.index("is unfinished") < page.index("<h2")
    assert ("Lollipop" in page) == stored


def test_the_design_of_one_chosen_cell_is_that_cells(folder):
    text = words(cli("report", folder, "--format=html", "--cell=N=80"))
    assert "in place of those above: design.N 80" in text
    assert "with 80 subjects" in text


@pytest.mark.parametrize(
    ("filters", "column", "kept"),
    [
        (["--method=nts"], "method", {"nts"}),
        (["--methods=nts,naive"], "method", {"nts", "naive"}),
        (["--parameter=sigma", "--parameter=z.tau.*"], "parameter", {"z.sigma", "z.tau.t", "z.tau.Intercept"}),
        (["--parameter=rho(z.Intercept, z.t)"], "parameter", {"rho(z.Intercept, z.t)"}),
        (["--cell=base", "--cell=design.N=8e1"], "design.N", {"50", "80"}),
        (["--cell=N=8, fraction=0.8"], "design.N", {"8"}),
    ],
)
def test_filters_keep_whole_rows_unchanged(folder, filters, column, kept):
    assert tidy("report", folder, *filters) == [row for row in tidy("report", folder) if row[column] in kept]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method=nt"], "did you mean 'nts'"),
        (["--parameter=z.sigm"], "did you mean 'z.sigma'"),
        (["--cell=N=81"], "did you mean 'N=80'"),
        (["--reference=nt"], "did you mean 'nts'"),
        (["--measures=bais"], "did you mean 'bias'"),
        (["--measures=precision_gain_percent"], "--reference"),
        (["--method=naive", "--parameter=sigma"], "leave out one"),
        (["--figure-format=svg"], "--figures"),
    ],
)
def test_a_choice_that_finds_nothing_is_refused(folder, options, message):
    result = CliRunner().invoke(main, ["report", str(folder), *options])
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_common_and_reference_agree_with_the_stored_rows_and_change_no_file(folder):
    before = (folder / "summary.parquet").read_bytes()
    options = "--common", "--reference=naive", f"--parameter={ASSOCIATION}"
    ours, theirs = tidy("report", folder, *options), tidy("summarize", folder / "estimates", *options)
    numbers = [
        {(row["cell"], row["method"]): (row["used"], row["bias"], row["precision_gain_percent"]) for row in rows}
        for rows in (ours, theirs)
    ]
    assert numbers[0] == numbers[1]
    assert ours[-1]["used"] == ours[-2]["used"] != "30"
    assert (folder / "summary.parquet").read_bytes() == before


def test_marks_are_rare_by_chance_even_with_few_replicates_and_find_real_faults():
    def marked(replicates, studies, shift):
        estimate = np.random.default_rng(3).normal(1 + shift, size=studies * replicates)
        ones, cell = np.ones_like(estimate), np.repeat(np.arange(studies), replicates)
        table = pa.table({"cell": cell, "estimate": estimate, "se": ones, "truth": ones})
        rows = summarize(table, by=["cell"]).to_pylist()
        return np.mean([biased(row) for row in rows]), np.mean([undercovers(row, 0.95) for row in rows])

    assert max(*marked(3, 3000, 0), *marked(200, 1000, 0)) < 0.01
    assert min(marked(200, 100, 1.2)) > 0.95


def test_the_page_marks_exactly_the_biases_coverages_and_type_1_errors_that_fall_short(tmp_path):
    quantiles = np.linspace(-1.5, 1.5, 100)
    rows = [("fair", 0.05, 1), ("shifted", 0.4, 1), ("narrow", 0, 0.5), ("wide", 0, 9)]
    lines = [f"{name},{r},{x + shift},{se}" for name, shift, se in rows for r, x in enumerate(quantiles)]
    (tmp_path / "t.csv").write_text("\n".join(["method,replicate,estimate,se", *lines]))
    page = cli("summarize", tmp_path / "t.csv", "--truth=0", "--format=html")
    assert re.findall("<mark>(.*?)</mark>", page) == ["0.400", "64.0", "36.0"]


def test_a_zip_has_its_misses_on_top_in_their_true_share_whatever_the_intervals():
    rng = np.random.default_rng(4)
    x = rng.normal(size=5000)
    lower, upper = x - rng.exponential(size=x.size), np.where(x > 1, np.inf, x + 3)
    drawn = ranked(Replicates.of(pa.table({"estimate": x, "lower": lower, "upper": upper, "truth": 0 * x})))
    misses = (drawn[0] > 0) | (drawn[1] < 0)
    assert (np.diff(misses.astype(int)) >= 0).all()
    assert misses.mean() == pytest.approx(np.mean((lower > 0) | (upper < 0)), abs=1 / len(misses))


def test_a_nested_loop_draws_each_cell_above_its_own_settings():
    cells = [(a, b) for a in (100, 20, 3) for b in (1, 2)]
    rows = [
        {"a": str(a), "b": str(b), "method": "m", "replicate": "1", "truth": 0.0, "estimate": a + 1000.0 * b}
        for a, b in cells
    ]
    view = view_table("", pa.Table.from_pylist(rows), ["a", "b", "method"], 0.95, ResultSelection())
    panel, key = plots.nested_loop(view, view.records, ["bias"]).axes
    assert list(panel.lines[-1].get_ydata()[::2]) == [1003, 1020, 1100, 2003, 2020, 2100]
    assert [text.get_text() for text in key.texts] == ["b: 1, 2", "a: 3, 20, 100"]
    assert [np.unique(line.get_ydata()[::2], return_inverse=True)[1].tolist() for line in key.lines] == [
        [0, 0, 0, 1, 1, 1],
        [0, 1, 2, 0, 1, 2],
    ]


def test_a_mapping_goes_by_its_type_only_where_that_tells_cells_apart(study):
    values = {"type": "normal"}, {"type": "t", "df": 3}, {"type": "t", "df": 9}
    two, three = (study(cells=[{"departures.effects": value} for value in values[:n]]) for n in (2, 3))
    (view,) = view_studies([two], ResultSelection(cells=["departures.effects=t"]))
    assert (list(view.cells), list(view.names.values())) == (["c1"], ["effects=normal", "effects=t"])
    assert len(set(view_studies([three], ResultSelection())[0].names.values())) == 3


@pytest.mark.parametrize("wild", [0, 500])
def test_only_a_wild_value_is_left_off_the_scale_and_the_panel_says_so(wild):
    estimates = {"cell": list(map(str, range(30))), "estimate": [wild, *np.linspace(-1, 1, 29)]}
    table = pa.table(estimates | {"method": ["m"] * 30, "truth": [0.0] * 30})
    view = view_table("", table, ["cell", "method"], 0.95, ResultSelection())
    panel = plots.nested_loop(view, view.records, ["bias"]).axes[0]
    assert panel.get_ylim() == pytest.approx((-1.1, 1.1))
    assert panel.get_title("right") == ("Off the scale: to 500" if wild else "")


def test_zero_stays_on_the_scale_when_every_cell_has_much_the_same_bias():
    estimates = {"cell": list(map(str, range(30))), "estimate": np.linspace(5, 5.1, 30)}
    table = pa.table(estimates | {"method": ["m"] * 30, "truth": [0.0] * 30})
    view = view_table("", table, ["cell", "method"], 0.95, ResultSelection())
    assert plots.nested_loop(view, view.records, ["bias"]).axes[0].get_ylim()[0] < 0


def test_kaplan_meier_counts_ties_and_late_entry_as_by_hand():
    entry, time = np.array([0, 0, 0, 0, 2.0]), np.array([1, 2, 2, 3, 4.0])
    times, survival = kaplan_meier(entry, time, np.array([True, True, False, True, False]))
    assert times.tolist() == [1, 2, 3]
    assert survival == pytest.approx([3 / 4, 3 / 4 * 2 / 3, 3 / 4 * 2 / 3 / 2])


def test_two_hundred_cells_keep_every_figure_within_a_page_and_every_number(tmp_path):
    rng, grid = np.random.default_rng(5), np.ndindex(10, 20, 2, 3)
    lines = [f"{a},{b},m{m},{r},{rng.normal()},1" for a, b, m, r in grid]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,method,replicate,estimate,se", *lines]))
    page = cli("summarize", tmp_path / "t.csv", "--truth=0", "--by=a,b", "--format=html")
    heights = [float(height) for height in re.findall(r'<svg[^>]* height="([\d.]+)pt"', page)]
    assert len(heights) == 4
    assert max(heights) < 9 * 72
    assert len(set(re.findall(r">(a=\d+, b=\d+)</th>", page))) == 200


@pytest.mark.parametrize("cells", [["1,1"], ["1,", "2,"], [",", ","], ["1,0", "1,0"], ["1e300,1", "inf,inf", "2,1"]])
def test_a_table_with_little_to_plot_still_has_a_page(tmp_path, cells):
    lines = [f"{c},m,{r},{cell}" for c in "ab" for r, cell in enumerate(cells)]
    (tmp_path / "t.csv").write_text("\n".join(["cell,method,replicate,estimate,se", *lines]))
    for truth in [], ["--truth=1"]:
        assert f"{len(lines)} fits" in cli("summarize", tmp_path / "t.csv", "--format=html", *truth)


def test_labels_stay_text_in_saved_figures(awkward, tmp_path):
    cli(*awkward, f"--figures={tmp_path}", "--figure-format=svg")
    files = sorted(tmp_path.glob("[!.]*"))
    assert [path.name for path in files] == [
        f"i-svg-p-{k}.svg" for k in ("estimates", "lollipop", "nested-loop", "zip")
    ]
    for path in files[:3]:
        texts = {node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}
        assert {*LABELS, "</svg>$p$"} <= texts


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_with_every_measure_and_the_pdf_figures_compiles(awkward, tmp_path):
    cli(*awkward, "--measures=all", f"--out={tmp_path / 'tables.tex'}", f"--figures={tmp_path}")
    pictures = [rf"\includegraphics[width=9cm]{{{path.name}}}\par" for path in tmp_path.glob("*.pdf")]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}\par"
    (tmp_path / "paper.tex").write_text("".join([start, *pictures, r"\end{document}"]))
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, len(pictures)) == (0, 4), done.stdout
    assert not re.search(b"Overfull|too large", done.stdout)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_pages_load_nothing_log_nothing_and_show_labels_as_text(page, awkward, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    (tmp_path / "study.html").write_text(page, encoding="utf-8")
    cli(*awkward, f"--out={tmp_path / 'table.html'}")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=CHROMIUM, args=["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
        )
        tab, seen = browser.new_context(offline=True, viewport={"width": 800, "height": 900}).new_page(), []
        tab.on("console", lambda message: seen.append(message.text))
        tab.on("pageerror", lambda error: seen.append(str(error)))
        tab.on("request", lambda request: seen.append(request.url))
        for path, count in (tmp_path / "study.html", 5), (tmp_path / "table.html", 4):
            tab.goto(path.as_uri())
            further = tab.locator("details", has=tab.locator("> summary", has_text="Further measures")).first
            assert not further.locator("table").first.is_visible()
            further.locator("summary").click()
            assert further.locator("table").first.is_visible()
            assert [svg.bounding_box()["height"] > 100 for svg in tab.locator("svg").all()] == [True] * count
            assert tab.evaluate("document.documentElement.scrollWidth") <= 800
            assert seen == [path.as_uri()]
            seen.clear()
        assert (tab.title(), tab.locator("script, i").count()) == ("<i>", 0)
        for selector in "th", "svg text":
            assert set(LABELS) <= set(tab.locator(selector).all_text_contents())
        browser.close()
