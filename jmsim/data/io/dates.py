"""Dates and durations, typed or written as text, in days. Dates count from the start of 1970."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from jmsim.data.io.arrays import from_numpy, to_numpy
from jmsim.numerics.arrays import Array

SECONDS = 86_400  # in a day
UNITS = {"secs": 1, "mins": 60, "hours": 3600, "days": SECONDS, "weeks": 7 * SECONDS}  # R's, in seconds

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_ZONE = r"(?: ?(?:Z|UTC|(?P<zone>[-+][\d:]+)))?"
_TIME_OF_DAY = rf"(?:[T :]+(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[AP]M)?{_ZONE})?"
_FORMS = [
    re.compile(form + _TIME_OF_DAY, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<day>\d\d?)[-/. ]*{_MONTH}[-/., ]*(?P<year>\d{{4}})",
        rf"{_MONTH}\.? (?P<day>\d\d?),? (?P<year>\d{{4}})",
        r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})",
    )
]
_LIKE_A_DATE = re.compile(rf"(?i)(\d\d?|\d{{4}})([-/.])\d\d?\2\d\d?(\d\d)?(\b|T)|\d\d?[-/. ]?{_MONTH}[-/. ]?\d\d")
# As pandas and R print it.
_DURATION = re.compile(r"(-?\d+(?:\.\d+)?) days?(?:,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?))?")


def typed_days(values: pa.Array) -> Array:
    """Dates or durations in days. A timestamp with a time zone is taken at UTC."""
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    return to_numpy(values.cast(pa.int64())) / (SECONDS * _PER_SECOND[values.type.unit])


def from_seconds(seconds: Array, origin: str | None) -> pa.Array:
    """Timestamps from a count of seconds since the date `origin`, or durations if there is none."""
    missing = ~np.isfinite(seconds)
    microseconds = np.round(np.where(missing, 0, seconds) * 1e6).astype(np.int64)
    start = np.datetime64(origin or 0, "us").astype(np.int64)
    return from_numpy(microseconds + start, missing).view(pa.timestamp("us") if origin else pa.duration("us"))


def is_date(text: str) -> bool:
    return bool(_LIKE_A_DATE.match(text) or _parts(text))


def is_duration(text: str) -> bool:
    return bool(_DURATION.fullmatch(text))


def parse_duration(text: str) -> float:
    match = _DURATION.fullmatch(text)
    return float(np.dot(list(map(float, match.groups("0"))), [SECONDS, 3600, 60, 1])) / SECONDS if match else np.nan


def parse_dates(texts: Sequence[str]) -> Array:
    """Each text's date in days, or NaN. One such as 01/02/2024 is NaN unless others show which number is the day."""
    dates = list(map(_parts, texts))
    unordered = [date for date in dates if "first" in date]
    day_first, month_first = (sum(int(date[key]) > 12 for date in unordered) for key in ("first", "second"))
    for date in unordered:
        if day_first or month_first or int(date["first"]) == int(date["second"]):
            date["day"], date["month"] = (date["first"], date["second"])[:: 1 if day_first >= month_first else -1]
    return np.array(list(map(_days, dates)))


def why_not_a_date(text: str) -> str:
    date = _parts(text)
    if "first" in date and max(int(date["first"]), int(date["second"])) <= 12:
        return "nothing in the column shows whether the day or the month comes first; write dates as 2024-01-31"
    return "not a whole, valid date in the order of the others; write dates as 2024-01-31"


def _parts(text: str) -> dict[str, str]:
    return next((match.groupdict("") for form in _FORMS if (match := form.fullmatch(text))), {})


def _days(date: dict[str, str]) -> float:
    if "month" not in date:
        return np.nan
    month = int(date["month"]) if date["month"].isdecimal() else _MONTHS.index(date["month"].lower()) + 1
    hour = int(date["hour"] or 0)
    hour = hour % 12 + 12 * (date["half"].upper() == "PM") if date["half"] else hour
    with suppress(ValueError):
        day = f"{date['year']}-{month:02}-{int(date['day']):02}"
        moment = datetime.fromisoformat(f"{day}T{hour:02}{date['rest']}{date['zone']}")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS
    return np.nan
