"""Other programs' files and tables give the same data as plain text would."""

import re
import shutil
import subprocess
import sys
import zipfile
from datetime import date

import numpy as np
import pytest

from jmsim.data.io.files import read_columns
from jmsim.data.reading.levels import as_factor
from jmsim.errors import InputError
from tests.data.support import ARM, FILES, cox, estimate, read

TABLE = {"id": ["007", "7", "A7"], "z": [0.0, None, 0.1], "arm": [2.0, 1.0, 2.0]}
WANTED = dict.fromkeys(TABLE, ())


def check(source, levels=("placebo", "active"), arm=(1, 0, 1)):
    columns = read_columns(source, WANTED)
    texts = {name: [column.text(row) for row in range(3)] for name, column in columns.items()}
    assert (texts["id"], texts["z"]) == (TABLE["id"], ["0", "", "0.1"])
    values, found = as_factor(columns["arm"])
    assert (tuple(values), found) == (arm, levels)


def test_a_workbook_is_read_below_its_title_and_sheets_are_not_guessed_at(tmp_path):
    book, path = pytest.importorskip("openpyxl").Workbook(), tmp_path / "d.xlsx"
    book.active.append(["Notes"])
    sheet = book.create_sheet("visits")
    for row in [["Trial"], [], list(TABLE), ["007", 0, 2], [7, None, 1], [], ["A7", 0.1, 2]]:
        sheet.append(row)
    book.save(path)
    check(path, ("1", "2"))
    book.copy_worksheet(sheet)["B4"] = date(2020, 1, 31)
    book.save(path)
    with pytest.raises(InputError, match=r"name one, as in .*d.xlsx#visits"):
        check(path)
    check(f"{path}#visits", ("1", "2"))
    with pytest.raises(InputError, match=r"sheet visits Copy, row 4: .*a date"):
        read_columns(f"{path}#visits Copy", WANTED)["z"].numbers()


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_labelled_codes_are_a_factor_in_their_order_and_a_lone_label_is_noticed(tmp_path, kind):
    write = getattr(pytest.importorskip("pyreadstat"), f"write_{kind}")
    frame, path = pytest.importorskip("pandas").DataFrame(TABLE), tmp_path / f"d.{kind}"
    write(frame, path, variable_value_labels={"arm": {2: "active", 1: "placebo"}})
    check(path)
    write(frame, path, variable_value_labels={"arm": {1: "unknown"}})
    with pytest.raises(InputError, match="row 2: arm is 'unknown'"):
        read_columns(path, WANTED)["arm"].numbers()


def test_a_sas_transport_zero_is_zero(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(TABLE)
    pytest.importorskip("pyreadstat").write_xport(frame, tmp_path / "d.xpt")
    check(tmp_path / "d.xpt", ("1", "2"))


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R writes the files")
def test_r_factors_labels_and_dates_keep_their_meaning(tmp_path):
    pytest.importorskip("rdata")
    script = """
        d <- data.frame(id = c("007", "7", "A7"), z = c(0, NA, 0.1), day = as.Date("2020-01-31"),
            n = c(1L, NA, 3L), arm = factor(c(2, 1, 2), labels = c("placebo", "active")))
        saveRDS(d, "d.rds")
        d$arm <- structure(c(2, 1, 2), labels = c(placebo = 1, active = 2), class = "haven_labelled")
        class(d) <- c("tbl_df", "tbl", "data.frame")
        other <- 1:3
        save(other, d, file = "d.RData")
    """
    subprocess.run(["Rscript", "-"], input=script, text=True, cwd=tmp_path, check=True)
    check(tmp_path / "d.rds")
    check(tmp_path / "d.RData")
    columns = read_columns(tmp_path / "d.rds", {"n": (), "day": ()})
    assert columns["n"].present.tolist() == [True, False, True]
    with pytest.raises(InputError, match="a date"):
        columns["day"].numbers()


def test_pandas_may_have_the_id_as_its_index_and_mixed_columns():
    frame = pytest.importorskip("pandas").DataFrame(TABLE | {"id": ["007", 7, "A7"], "note": [1, "a", {}]})
    check(frame.set_index("id"), ("1", "2"))


def test_a_polars_enum_has_an_order_and_a_categorical_has_none():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(TABLE | {"arm": ["placebo", "active", "placebo"]})
    check(frame.cast({"arm": polars.Enum(["placebo", "active"])}), arm=(0, 1, 0))
    check(frame.cast({"arm": polars.Categorical}), ("active", "placebo"))


def test_a_long_id_that_is_stored_as_a_float_keeps_its_digits():
    assert read_columns({"id": [123456789012345.0]}, {"id": ()})["id"].text(0) == "123456789012345"


@pytest.mark.parametrize(("suffix", "package"), [("xlsx", "openpyxl"), ("dta", "pyreadstat"), ("rds", "rdata")])
def test_a_damaged_file_or_a_missing_extra_gets_its_remedy(tmp_path, monkeypatch, suffix, package):
    (path := tmp_path / f"d.{suffix}").write_text("id,z,arm\n1,2,3\n")
    pytest.importorskip(package)
    with pytest.raises(InputError, match="cannot be read as"):
        check(path)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=r"pip install 'jmsim\[formats\]'"):
        check(path)


@pytest.mark.parametrize("name", ["row_names.txt", "grouped.rds", "list.rds", "workspace.RData", "typed.rds"])
def test_what_r_saves_gives_coxphs_estimate(name):
    pytest.importorskip("rdata")
    assert estimate(cox(), FILES / name) == pytest.approx(ARM, abs=1e-6)


def test_a_frame_in_a_list_may_be_named():
    pytest.importorskip("rdata")
    assert read_columns(f"{FILES / 'list.rds'}#tables$sites", {"site": ()})["site"].sorted_labels == ["1", "2"]


def test_rs_long_integers_and_declared_missing_values_keep_their_meaning():
    pytest.importorskip("rdata")
    columns = read_columns(FILES / "typed.rds", {"id": (), "score": ()})
    assert [columns["id"].text(row) for row in range(2)] == [str(2**53 + 1), str(2**53 + 2)]
    np.testing.assert_array_equal(columns["score"].numbers()[:4], [1, np.nan, np.nan, 4])
    with pytest.raises(InputError, match="outcome is not one plain value on each row"):
        read_columns(FILES / "typed.rds", {"outcome": ()})


def test_only_the_id_ignores_its_labels_and_spss_files_may_be_compressed(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"time": [1, 999], "id": [1, 2], "arm": [0, 1], "status": [1, 1]})
    write, path = pytest.importorskip("pyreadstat").write_sav, tmp_path / "d.zsav"
    write(frame, path, compress=True, variable_value_labels={"id": {1: "Smith", 2: "Smith"}})
    assert read(cox(), path)[1].ids == ["1", "2"]
    write(frame, path, compress=True, variable_value_labels={"time": {999: "unknown"}})
    with pytest.raises(InputError, match="row 2: time is 'unknown'"):
        read(cox(), path)


def test_a_column_from_pandas_cut_is_a_factor_in_the_order_of_its_intervals():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(TABLE | {"arm": pandas.cut([12, 7, 15], [5, 10, 20])})
    check(frame, ("(5, 10]", "(10, 20]"))


def test_the_value_that_a_spreadsheet_saved_for_a_formula_is_read(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["id", "z"], [1, "=1+1"], [2, '=""'], ['=""', '=""']]:
        book.active.append(row)
    book.save(unsaved := tmp_path / "unsaved.xlsx")
    with zipfile.ZipFile(unsaved) as before, zipfile.ZipFile(path := tmp_path / "d.xlsx", "w") as after:
        for name in before.namelist():
            content = re.sub(rb"(1\+1</f>)<v ?(/>|></v>)", rb"\1<v>2</v>", before.read(name))
            after.writestr(name, content.replace(b'><f>""', b' t="str"><f>""'))
    np.testing.assert_array_equal(read_columns(path, {"id": (), "z": ()})["z"].numbers(), [2, np.nan])
