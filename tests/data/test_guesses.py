"""Where a silent guess could be wrong the table is refused, and the advice in the message works."""

import numpy as np
import pytest

import jmsim
from jmsim.errors import InputError
from tests.data.support import ARM, cox, estimate, joint, numbers, read, rows_of, saved, stacked, stored

PLAIN = numbers("plain.csv")
RIGHT = pytest.approx(ARM, abs=1e-6)
UNNAMED = {name: values for name, values in PLAIN.items() if name != "id"}


@pytest.mark.parametrize("name", ["patient", "USUBJID", "code", "Lfd. Nr"])
def test_repeated_subjects_have_their_likely_id_named(name):
    once = UNNAMED | {"centre": [i % 4 for i in range(40)], name: [f"P{i}" for i in range(40)]}
    table = stacked(once | {"visit": [0] * 40}, once | {"visit": [1] * 40})
    with pytest.raises(InputError, match=f"set data.id to {name} or.*add a column id"):
        read(cox(), table)
    assert estimate(cox({"id": name}), table) == RIGHT
    assert read(cox(), table | {"id": list(range(80))})[0].size == 80


def test_one_repeated_patient_and_unnamed_intervals_are_noticed():
    once = UNNAMED | {"patient": PLAIN["id"]}
    with pytest.raises(InputError, match=r"set data\.id to patient"):
        read(cox(), stacked(once, {name: values[:1] for name, values in once.items()}))
    rows = numbers("tmerge.csv")
    rows["number"] = rows.pop("id")
    with pytest.raises(InputError, match=r"set data\.id to number"):
        read(cox({"entry": "tstart"}, time="tstop", status="death"), rows)


@pytest.mark.parametrize(
    "others",
    [
        {"centre": [i % 4 for i in range(40)]},
        {"pair_id": [i // 2 for i in range(40)]},
        {"centre": [i // 5 for i in range(40)], "subject": [i % 5 for i in range(40)]},
        {"days": [round(365 * time) for time in PLAIN["time"]], "died": PLAIN["status"]},
        {"surgery": ["subtotal", "total"] * 20},
        {"note": [[1]] * 40, "empty": [None] * 40},
    ],
    ids=["centres", "pairs", "numbered within centres", "the outcome again", "a level called total", "unreadable"],
)
def test_an_honest_table_without_ids_is_fitted(others):
    assert estimate(cox(), others | UNNAMED) == RIGHT


def test_twins_who_are_mostly_censored_together_are_not_one_subject():
    pair = np.repeat(np.arange(100), 2)
    status = np.arange(200) % 50 == 0
    table = {"pair": pair, "arm": pair % 2, "time": 60.0 + pair * 7 % 31 - status, "status": status}
    assert read(cox(), table)[0].size == 200


@pytest.mark.parametrize(
    "name", ["CNSR", "censored", "cens", "is_censored", "OS.CENS", "osCensor", "alive", "CENSFL", "event_free"]
)
def test_a_status_named_for_censoring_needs_its_code(name):
    table = PLAIN | {name: [1 - status for status in PLAIN["status"]]}
    with pytest.raises(InputError, match=f"code: by its name, {name} .*set `code`"):
        read(cox(status=name), table)
    assert estimate(cox(status=name, code=0), table) == RIGHT


@pytest.mark.parametrize("name", ["uncensored", "census_death", "licensed"])
def test_other_names_need_no_code(name):
    assert estimate(cox(status=name), PLAIN | {name: PLAIN["status"]}) == RIGHT


@pytest.mark.parametrize("causes", [(0, 1, 2), ("alive", "dead", "transplant")])
def test_several_codes_mark_one_event(tmp_path, causes):
    table = PLAIN | {"status": [causes[int(status) * (1 + i % 2)] for i, status in enumerate(PLAIN["status"])]}
    with pytest.raises(InputError, match=r"set `code` .* a list"):
        read(cox(), table)
    model = cox(code=list(causes[1:]))
    assert estimate(model, table) == RIGHT
    path = stored(jmsim.fit(model, table), tmp_path)
    assert str(jmsim.diagnose(path, table)) == str(jmsim.diagnose(jmsim.fit(model, table)))
    (tmp_path / "pilot.yaml").write_text(jmsim.pilot_scenario(jmsim.fit(model, table)), encoding="utf-8")
    assert set(jmsim.simulate(tmp_path / "pilot.yaml")["status"].to_pylist()) == {0, 1}


def test_a_misspelt_code_among_several_is_refused():
    with pytest.raises(InputError, match="never 'trasnplant'; did you mean 'transplant'"):
        read(cox(code=["dead", "trasnplant"]), PLAIN | {"status": ["dead", "transplant"] * 20})


@pytest.mark.parametrize(("status", "code", "written"), [("cause", [2, 3], {0, 2}), ("CNSR", 0, {0, 1})])
def test_simulated_data_are_in_the_files_own_codes(status, code, written):
    design = {"N": 60, "covariates": {"arm": {"type": "bernoulli"}}, "censoring": {"type": "administrative", "at": 1}}
    rest = {"truth": {"death": {"rate": 1, "coef": {"arm": 0.5}}}, "design": design}
    coded, plain = (cox(baseline="exponential", **event) | rest for event in ({"status": status, "code": code}, {}))
    assert set((table := jmsim.simulate(coded))[status].to_pylist()) == written
    assert estimate(coded, table) == estimate(plain, jmsim.simulate(plain))


LATE = rows_of("id t z tx time status", ("a", 0, 1, None, 3, 1), ("a", 2, 2, 1, 3, 1), ("b", 0, 3, 0, 2, 0))


@pytest.mark.parametrize("incomplete", ["error", "drop"])
def test_a_changing_covariate_is_never_carried_back(incomplete):
    model = joint({"varying": "tx", "incomplete": incomplete}, terms="tx")
    with pytest.raises(InputError, match=r"tx is unknown at the start of follow-up for id a;.*such as 0"):
        read(model, LATE)
    assert read(model, LATE | {"tx": [0, 1, 0]})[0].covariates["tx"][:, 0].tolist() == [0, 1]


def test_it_is_needed_from_entry_or_from_an_earlier_measurement_that_depends_on_it():
    table, data = LATE | {"entry": [2, 2, 0]}, {"varying": "tx", "entry": "entry"}
    assert read(joint(data, terms="tx"), table)[0].size == 2
    with pytest.raises(InputError, match="tx is unknown"):
        read(joint(data, {"fixed": "t + tx"}), table)


def test_prediction_needs_it_only_by_the_landmark_and_accuracy_from_the_start():
    table = stacked(PLAIN | {"t": [0] * 40}, PLAIN | {"t": [0.005] * 40})
    fit = jmsim.fit(cox({"varying": "arm"}), table)
    table["arm"][0] = None
    assert "1" in jmsim.predict(fit, table, 0.005, [2], draws=0).table["id"].to_pylist()
    with pytest.raises(InputError, match="unknown at the start of follow-up for id 1;"):
        jmsim.accuracy(fit, table, 0.005, 2)


DOSES = [500, 1500, 2000, 750] * 10


@pytest.mark.parametrize("mark", [",", ".", " ", "\xa0", "\u202f", "\u2009", "'", "\u2019", "_"], ids=ascii)
@pytest.mark.parametrize("separator", [",", ";", "\t"], ids=ascii)
def test_a_thousands_separator_is_named(tmp_path, mark, separator):
    path = saved(tmp_path / "d.csv", PLAIN | {"dose": [f"{dose:,}".replace(",", mark) for dose in DOSES]}, separator)
    with pytest.raises(InputError, match=r"d.csv:3: dose is '1.*500'.*thousands separator"):
        read(cox(terms="dose"), path)
    saved(path, PLAIN | {"dose": DOSES}, separator)
    assert read(cox(terms="dose"), path)[0].covariates["dose"].tolist() == DOSES


@pytest.mark.parametrize("doses", [("1 500", "2 000"), ("1,50,000", "2,00,000"), ("1.500.000", "1.234,5")])
def test_separators_in_every_value_do_not_make_a_factor(doses):
    with pytest.raises(InputError, match=r"row 1: dose .*thousands separator"):
        read(cox(terms="dose"), PLAIN | {"dose": list(doses) * 20})


def test_between_semicolons_a_comma_is_decimal_and_a_point_that_nothing_settles_is_refused(tmp_path):
    def ends(*times):
        table = {"arm": [0, 1], "time": times, "status": [1, 1]}
        return read(cox(), saved(tmp_path / "d.csv", table, ";"))[0].end.tolist()

    assert ends("1,500", "2,250") == ends("1.5000", "2.250") == [1.5, 2.25]
    with pytest.raises(InputError, match=r"write 1500 or, for a decimal, 1\.5000"):
        ends("1.500", "2.250")
    with pytest.raises(InputError, match="may have a thousands separator"):
        ends("1,500", "750")


def test_points_that_mark_thousands_are_noticed_over_a_wide_range(tmp_path):
    loads = ["400", "1.034", "150.000", "120", "880"] * 8
    with pytest.raises(InputError, match=r"load is '1\.034'.*thousands separator"):
        read(cox(terms="load"), saved(tmp_path / "d.tsv", PLAIN | {"load": loads}, "\t"))


@pytest.mark.parametrize("column", ["arm", "time"])
def test_a_formula_with_no_saved_value_is_refused(tmp_path, column):
    book = pytest.importorskip("openpyxl").Workbook()
    table = {"id": [1, 2], "arm": ["a", "b"], "time": [1, 2], "status": [1, 1], "unused": ["=1", "=2"]}
    for row in [list(table), *zip(*table.values(), strict=True)]:
        book.active.append(row)
    book.save(path := tmp_path / "d.xlsx")
    assert read(cox(), path)[0].end.tolist() == [1, 2]
    book.active.cell(4, 5, "=SUM(C2:C3)")
    book.save(path)
    assert read(cox(), path)[0].end.tolist() == [1, 2]
    book.active.cell(3, list(table).index(column) + 1, "=A3")
    book.save(path)
    with pytest.raises(InputError, match=f"row 3: {column} is a formula with no saved value"):
        read(cox(), path)


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [("arm", "#REF!", "formula failed"), ("arm", "new drug.", "other rows say")],
)
def test_text_that_would_pass_for_a_new_level_is_refused(column, text, message):
    table = {"id": ["P 1", "P 2", "P 3"], "arm": ["new drug", "old", "old"], "time": [1] * 3, "status": [1] * 3}
    table[column][2] = text
    with pytest.raises(InputError, match=f"row 3: .*{message}"):
        read(cox(), table)


@pytest.mark.parametrize("name", ["log.bili", "CD4/CD8", "Bili (mg/dL)", "CD4 count", "Hb(g/dL)", "IL-6", "CD4+"])
def test_a_columns_exact_name_means_that_column(name):
    table = {"id": [1, 2], "Visit time (y)": [0, 1], name: [5, 6], "Follow-up": [2, 3], "status": [1, 0]}
    batch, _ = read(joint({"t": "Visit time (y)"}, {"response": name}, time="Follow-up"), table)
    assert (batch.markers["z"].rows()[2].tolist(), batch.end.tolist()) == ([5, 6], [2, 3])


def test_a_response_that_is_neither_a_column_nor_an_expression_is_explained():
    with pytest.raises(InputError, match=r"response: .*no column 'lgo\(z\)'.*did you mean 'log'"):
        read(joint(marker={"response": "lgo(z)"}), LATE)


@pytest.mark.parametrize("twin", ["P\xa01", "P 1\u200b", "\uff30 1", "P 1\0"], ids=ascii)
def test_texts_that_only_look_alike_are_one(twin):
    table = {"id": ["P 1", twin, "P 2"], "arm": ["P 1", twin, "old"], "time": [1] * 3, "status": [1] * 3}
    batch, reading = read(cox(), table)
    assert (reading.ids, batch.levels["arm"]) == (["P 1", "P 2"], ("old", "P 1"))


def test_a_row_of_units_or_of_totals_is_named(tmp_path):
    units = {"id": ["-"], "arm": [None], "time": ["years"], "status": ["0/1"]}
    with pytest.raises(InputError, match=r"d.csv:2: .*if it holds units"):
        read(cox(), saved(tmp_path / "d.csv", stacked(units, PLAIN)))
    table = stacked({"who": PLAIN["id"]} | UNNAMED, {"who": ["Total"], "arm": [20], "time": [130], "status": [30]})
    with pytest.raises(InputError, match=r"d.csv:42: who is 'Total'.*delete the row"):
        read(cox(code=1), saved(tmp_path / "d.csv", table))


@pytest.mark.parametrize("levels", [("(40,50]", "(50,60]"), ("10 mg", "20 mg"), ("14 days", "7 days"), ("1-2", "3-4")])
def test_text_with_digits_may_be_a_factor(levels):
    assert read(cox(), PLAIN | {"arm": list(levels) * 20})[0].levels == {"arm": levels}


def test_visits_are_noticed_though_no_column_names_their_subjects():
    table = stacked(*(UNNAMED | {"month": [month] * 40} for month in (0, 6, 12)))
    with pytest.raises(InputError, match=r"repeats for each value of month.*add a column id"):
        read(cox(), table)
    assert estimate(cox(), table | {"id": PLAIN["id"] * 3}) == RIGHT


@pytest.mark.parametrize("size", [100, 300, 3000])
def test_heavily_tied_times_are_not_taken_for_repeated_subjects(size):
    random = np.random.default_rng(size)
    months = random.integers(1, 31, size)
    table = {"arm": random.integers(2, size=size), "time": months / 12, "status": months < 30, "months": months}
    others = {f"x{levels}": random.integers(levels, size=size) for levels in (2, 3, 5, 20, 60)}
    assert read(cox(), table | others)[0].size == size


@pytest.mark.parametrize(
    ("name", "form"), [("USUBJID", "101-02-1{:03}"), ("USUBJID", "1{:03}-01-01"), ("record_id", "{}")]
)
def test_an_id_is_noticed_though_it_looks_like_a_date_or_its_rows_have_other_outcomes(name, form):
    once = UNNAMED | {name: [form.format(i) for i in range(40)], "age": list(range(40))}
    again = once | {"time": [2 * time for time in PLAIN["time"]], "arm": [1] * 40}
    with pytest.raises(InputError, match=f"set data.id to {name}"):
        read(cox(terms="arm + age"), stacked(once, again))


@pytest.mark.parametrize("incomplete", ["error", "drop"])
def test_a_time_that_only_the_dead_have_never_drops_the_living(incomplete):
    died = [time if status else None for time, status in zip(PLAIN["time"], PLAIN["status"], strict=True)]
    with pytest.raises(InputError, match="time is missing for all whose status is 0; leaving them out would bias"):
        read(cox({"incomplete": incomplete}), PLAIN | {"time": died})


def test_a_range_of_numbers_is_a_level_and_no_date():
    table = PLAIN | {"bmi": ["25+" if arm else "18.5-25" for arm in PLAIN["arm"]]}
    with pytest.raises(InputError, match=r"name its reference in data\.factors\.bmi"):
        read(cox(terms="bmi"), table)
    assert estimate(cox({"factors": {"bmi": "18.5-25"}}, terms="bmi"), table, "death.coef.bmi[25+]") == RIGHT
