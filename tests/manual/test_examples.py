"""Each page's commands and Python blocks run, in order, in a folder that holds what the page assumes."""

import csv
import re
import shutil
import subprocess
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
import yaml

import jmsim
from jmsim.study.backends import dask
from jmsim.study.backends.workers import locally
from tests.manual.pages import PAGES, ROOT, examples, files
from tests.manual.terminal import shell
from tests.study.support import scenario

# Data for the model file of fit.md, which the other pages about real data assume too.
CD4 = {
    "truth": {
        "CD4": {
            "coef": {"Intercept": 7, "t": -0.2, "t:drug[ddI]": 0.05},
            "tau": {"Intercept": 4, "t": 0.3},
            "sigma": 1.5,
        },
        "rho": 0,
        "death": {"coef": {"drug[ddI]": 0.3, "value(CD4)": -0.2}, "rate": 0.1, "shape": 1.2},
    },
    "design": {
        "N": 100,
        "visits": [0, 2, 4, 6, 9],
        "covariates": {"drug": {"type": "balanced", "levels": ["ddC", "ddI"]}},
        "censoring": {"type": "administrative", "at": 12},
    },
}
PUBLISHED = "design,parameter,method,estimate,replicates\nlme_cox,value(z),jm,-1,500\n"


def visits():
    model = files(ROOT / "docs/fit.md")["model.yaml"]
    Path("model.yaml").write_text(model)
    Path("source.yaml").write_text(model + yaml.safe_dump(CD4, sort_keys=False))
    shell("jmsim simulate source.yaml --out visits.csv")
    rows = csv.DictReader(Path("visits.csv").read_text().splitlines())
    subjects = dict.fromkeys(f"{row['patient']},{row['drug']}\n" for row in rows)
    Path("patients.csv").write_text("patient,drug\n" + "".join(subjects))


def new_patients():
    visits()
    Path("patients.csv").write_text("patient,obstime,CD4,drug\n1,0,10.7,ddC\n1,4,8.4,ddC\n")


def reports():
    shell("jmsim run configs/lme_cox.yaml --methods jm")
    Path("published.csv").write_text(PUBLISHED)
    Path("estimates.csv").write_text("replicate,method,estimate\n1,a,0.4\n2,a,0.7\n")
    Path("sims.csv").write_text("run,method,b,n,baseline\n1,a,0.4,50,weibull\n2,a,0.7,50,weibull\n")


def results():
    listing = shell("jmsim run study.yaml; jmsim run study.yaml --set design.N=40; jmsim clean DIR")
    return {"ID": re.search(r"(\w+)  --set.*design.N", listing)[1]}


def revival():
    shell("jmsim simulate configs/revival.yaml --set design.N=100 --out visits.csv")
    return {"FILE": "model.yaml"}


def scenarios():
    scenario(Path(), vary={"design.N": [30, 40]})


def clustered():
    shell("jmsim simulate configs/phmm_centres.yaml --out trial.csv")


def validation():
    shell("jmsim run configs/models/slope.yaml --out results/validate")


# Each makes files, and returns the values of any placeholders of its own.
ASSUMED = {
    "clustered": clustered,
    "data": visits,
    "diagnostics": visits,
    "fit": visits,
    "prediction": new_patients,
    "reports": reports,
    "results": results,
    "revival": revival,
    "scenarios": scenarios,
    "validation": validation,
}
# By the words in an example that call for them.
R_PACKAGES = {"JM::": "JM", "with_r.py": "survival"}
PUBLIC = {"prothro.csv": "data/prothro_days.csv", "ye2012_tables.csv": "ye2012_tables.csv"}


def provide(text, request):
    """Copy in the public data that an example reads. Skips if they, or R, are absent."""
    for name in (name for name in PUBLIC if name in text):
        shutil.copy(request.getfixturevalue("shared") / "reference" / PUBLIC[name], name)
    for package in (package for word, package in R_PACKAGES.items() if word in text):
        find = ["Rscript", "-e", f"find.package('{package}')"]
        if not shutil.which("Rscript") or subprocess.run(find, capture_output=True).returncode:
            pytest.skip(f"needs R with {package}")


@pytest.fixture(autouse=True)
def folder(tmp_path, tmp_path_factory, monkeypatch):
    """An empty one, from which no real scheduler is reached. tests/study tests SLURM and Dask themselves."""
    sbatch = tmp_path_factory.mktemp("bin") / "sbatch"
    sbatch.write_text("#!/bin/sh\necho 41\n")
    sbatch.chmod(0o755)
    monkeypatch.setenv("PATH", str(sbatch.parent), prepend=":")
    monkeypatch.setattr(dask, "connect", lambda address: nullcontext(partial(locally, jobs=1)))
    monkeypatch.setattr(jmsim, "run", partial(jmsim.run, replicates=2, jobs=1))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_every_example_runs(page, request):
    if page.stem not in ("tutorial", "from-r"):  # which need no clone
        shutil.copytree(ROOT / "configs", "configs")
        shutil.copy(ROOT / "Makefile", ".")
    if page.stem not in ("tutorial", "from-r", "README"):
        scenario(Path())
    for name, text in files(page).items():
        Path(name).write_text(text, encoding="utf-8")
    given = (ASSUMED[page.stem]() if page.stem in ASSUMED else None) or {}
    names, skipped = {"jmsim": jmsim, "fit": "fit.json"}, None
    for language, text in examples(page):
        try:
            provide(text, request)
        except pytest.skip.Exception as reason:
            skipped = reason  # but only once the rest of the page has run
            continue
        if language == "python":
            exec(text, names)
        else:
            printed = shell(text, **given)
            assert "Failed: error" not in printed, text  # as when a plugin raises
    if skipped:
        raise skipped


def test_the_tutorial_quotes_what_its_first_steps_print():
    page = ROOT / "docs/tutorial.md"
    Path("model.yaml").write_text(files(page)["model.yaml"])
    printed = "".join(shell(text) for _, text in examples(page)[:3])
    quoted = re.findall(r"\| `(\S+)` \| (\S+) \((\S+)\) \|", page.read_text(encoding="utf-8"))
    assert len(quoted) == 3 and "None of 9 checks is flagged" in printed
    for name, *figures in quoted:
        row = re.search(rf"^{re.escape(name)} +(\S+) +(\S+)", printed, re.MULTILINE)
        assert list(map(float, row.groups())) == pytest.approx(list(map(float, figures)), abs=0.001)
