"""The log-rank test against SciPy's and R's."""

import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy import stats

import jmsim


def table(seed, size=80):
    """With many ties."""
    rng = np.random.default_rng(seed)
    arm = rng.integers(2, size=size)
    columns = {"id": np.arange(size), "time": np.ceil(rng.exponential(4 + 3 * arm)), "arm": arm}
    return pa.table(columns | {"status": rng.binomial(1, 0.8, size), "site": rng.choice(list("abc"), size)})


def fit(data, event=None, **options):
    model = {"events": {"death": {"terms": "arm", **(event or {})}}}
    return jmsim.fit({"model": model, "methods": {"logrank": options}}, data)


@pytest.mark.parametrize("seed", range(4))
def test_the_statistic_is_scipys(seed):
    data = {name: np.array(values) for name, values in table(seed).to_pydict().items()}
    arms = [data["arm"] == arm for arm in (1, 0)]
    expected = stats.logrank(
        *(stats.CensoredData.right_censored(data["time"][a], data["status"][a] == 0) for a in arms)
    )
    found = fit(table(seed)).parameters["death.coef.arm"]
    assert (found.estimate / found.se, found.p) == pytest.approx((expected.statistic, expected.pvalue))


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_with_strata_it_is_survdiffs(tmp_path):
    pyarrow.csv.write_csv(table(9), tmp_path / "data.csv")
    program = """library(survival); d <- read.csv("data.csv")
    s <- survdiff(Surv(time, status) ~ arm + strata(site), d)
    cat(sprintf("%.15g", c(sum(s$obs[2, ] - s$exp[2, ]), s$var[2, 2])))"""
    done = subprocess.run(["Rscript", "-e", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    excess, variance = map(float, done.stdout.split())
    found = fit(table(9), {"strata": "site"}).parameters["death.coef.arm"]
    assert (found.estimate, found.se) == pytest.approx((excess / variance, variance**-0.5))


def test_data_that_cannot_compare_the_groups_fail_by_name():
    data = {"id": [1, 2, 3, 4], "time": [1, 2, 3, 4], "arm": [0, 0, 1, 1], "status": [0, 0, 1, 1]}
    assert fit(pa.table(data)).status == "unidentified"


def test_only_two_groups_are_compared():
    with pytest.raises(jmsim.InputError, match="two levels"):
        fit(table(1), by="site")
