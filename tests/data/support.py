"""Small tables, and short ways to read and fit them."""

import csv
from pathlib import Path

import jmsim
from jmsim.api.layout import table_layout
from jmsim.data.reading.table import read_table
from jmsim.spec.study.model_file import load_model

FILES = Path(__file__).parent / "files"
ARM = -0.16006496, 0.37675431  # R's coxph on plain.csv, as files/make.R prints it


def cox(data=None, **event):
    death = {"baseline": "unspecified", "terms": "arm"} | event
    return {"data": data or {}, "model": {"events": {"death": death}}, "methods": ["cox"]}


def joint(data=None, marker=None, **event):
    markers = {"z": {"fixed": "1 + t", "random": "1"} | (marker or {})}
    return {"data": data or {}, "model": {"markers": markers, "events": {"death": {"terms": "value(z)"} | event}}}


def read(model, table, subjects=None):
    """The batch and the reading."""
    file = load_model(model)
    with file.blame():
        return read_table(table, table_layout(file.method.model, file.data), subjects=subjects)


def estimate(model, table, name="death.coef.arm", **options):
    parameter = jmsim.fit(model, table, **options).parameters[name]
    return parameter.estimate, parameter.se


def numbers(name):
    """One of the files, as lists of numbers."""
    with (FILES / name).open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return {column: [float(row[i]) for row in rows] for i, column in enumerate(header)}


def stacked(*tables):
    return {name: [value for table in tables for value in table[name]] for name in tables[0]}


def rows_of(header, *rows):
    return dict(zip(header.split(), map(list, zip(*rows, strict=True)), strict=True))


def saved(path, table, separator=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([list(table), *zip(*table.values(), strict=True)])
    return path


def stored(fit, folder):
    (path := folder / "fit.json").write_text(fit.to_json(), encoding="utf-8")
    return path
