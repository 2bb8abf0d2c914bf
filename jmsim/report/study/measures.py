"""Which performance measures a table shows, under which labels and to how many decimal places."""

from collections.abc import Sequence

from jmsim.report.study.records import grouped
from jmsim.report.writers.layout import Entry
from jmsim.report.writers.numbers import number, places, uncertainty
from jmsim.study.measures import common
from jmsim.study.measures.measures import GAIN, PERCENTAGES, REJECTIONS, SHARES, Record

LABELS = {
    "estimate": "Estimate",
    "bias": "Bias",
    "se": "SE",
    "sample_se": "Sample SE",
    "model_se": "Model SE",
    "rmse": "RMSE",
    "coverage": "Coverage %",
    "power": "Power %",
    "power_used": "Power % if usable",
    "mse": "MSE",
    "bias_eliminated_coverage": "Bias-eliminated coverage %",
    "bias_percent": "Bias %",
    "se_error_percent": "Error of model SE %",
    "median": "Median",
    "median_se": "Median SE",
    GAIN: "Precision gain %",
}
SHOWN = ("estimate", "bias", "se", "sample_se", "coverage")
TYPE_1_LABELS = {"power": "Type I error %", "power_used": "Type I error % if usable"}
ON_COMMON = (
    "The methods could use different replicates, so here they are compared on those that all of a parameter's "
    "methods could use."
)
REJECTION_RATES = (
    "Power is the share of all replicates run whose interval excludes the value under Against; a failed fit does "
    "not reject. It is the type I error when that value is true, and a test is valid only if the rate among usable "
    "fits is small enough too."
)


def decimals_for(records: Sequence[Record]) -> int:
    """One parameter's decimal places, set by how much its estimates vary."""
    return places(record["sample_se"] or record["se"] or record["estimate"] for record in records)


def on_scale(measure: str, value: float | None, decimals: int) -> tuple[float | None, int]:
    """A measure as it is printed, and its decimal places: shares are percentages."""
    if measure in SHARES and value is not None:
        return 100 * value, 1
    return value, 1 if measure in PERCENTAGES else 2 * decimals - 2 if measure == "mse" else decimals


def measure_entry(record: Record, measure: str, decimals: int) -> Entry:
    """A measure and its Monte Carlo SE."""
    value, error = (on_scale(measure, record.get(name), decimals) for name in (measure, f"{measure}_mcse"))
    return number(*value), uncertainty(*error)


def defined(measures: Sequence[str], records: Sequence[Record]) -> list[str]:
    """The measures that some record has, or else the first."""
    return [name for name in measures if any(r.get(name) is not None for r in records)] or [measures[0]]


def with_both_rates(measures: Sequence[str], records: Sequence[Record]) -> list[str]:
    """Where failures make them differ, the rate of rejection among usable fits follows that among all."""
    differ = any(record["power"] != record["power_used"] and record["power_used"] is not None for record in records)
    paired = (REJECTIONS if differ and measure == "power" else (measure,) for measure in measures)
    return list(dict.fromkeys(measure for pair in paired for measure in pair))


def label_of(measure: str, record: Record) -> str:
    """Rejecting a value that is true is a type I error."""
    return TYPE_1_LABELS[measure] if measure in REJECTIONS and record["null_holds"] else LABELS[measure]


def by_label(measure: str, records: Sequence[Record]) -> dict[str, list[Record]]:
    """The records that have a measure, or else all of them, by what it is called for each."""
    having = [record for record in records if record.get(measure) is not None]
    return grouped(having or records, lambda record: label_of(measure, record))


def against_entry(record: Record) -> Entry:
    return ("-" if record["against"] is None else f"{record['against']:g}",)


def common_records(records: Sequence[Record]) -> list[Record]:
    """The records that have measures on common replicates, with those measures in place of the usual ones."""
    return [
        {**record, **{name.removeprefix(common.PREFIX): record[name] for name in common.COLUMNS}}
        for record in records
        if record.get(f"{common.PREFIX}used") is not None
    ]


def common_measures(shown: Sequence[str]) -> list[str]:
    """The measures to show on common replicates. The RMSE, which ranks the methods, joins the default ones."""
    measures = [*shown, "rmse"] if tuple(shown) == SHOWN else shown
    conditional = ("power_used" if measure == "power" else measure for measure in measures if measure != GAIN)
    return list(dict.fromkeys(conditional)) or ["sample_se"]
