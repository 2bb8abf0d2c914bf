"""Numbers that are written as text, with a decimal point or comma and no thousands separator."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.data.io.arrays import from_numpy, from_texts, matches, to_mask, to_numpy
from jmsim.data.io.words import appearance
from jmsim.numerics.arrays import Array, Mask

BELOW = "<\N{LESS-THAN OR EQUAL TO}"

_EXPONENT = "([eE][-+]?[0-9]+)?"
_THOUSANDS = "[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # as 1,500 and 1.500, which could also be one and a half
_SEPARATOR = r"[\s,.'_`\u2019\u02bc\u00b4\u00b7\u066c]"
_GROUPED = re.compile(rf"[-+\u2212]?\d{{1,3}}({_SEPARATOR})(\d{{2,3}}\1)*\d{{3}}([.,]\d+)?")
_QUANTITY = re.compile(r"[-+\u2212$€£]*\d+[.,]\d")


def decimal_mark(columns: Sequence[pa.Array], separator: str) -> str:
    """The mark of most of the numbers in which it cannot be marking thousands.

    Semicolons go with decimal commas, so a point that no number settles there is not taken for a decimal one.
    """

    def count(mark: str) -> int:
        marked = (texts.filter(pc.match_substring(texts, mark)) for texts in columns)
        decimal = f"[-+\u2212{BELOW}= ]*[0-9]*[{mark}][0-9]+{_EXPONENT}"
        return sum(int((matches(texts, decimal) & ~matches(texts, _THOUSANDS)).sum()) for texts in marked)

    if not (commas := count(",")):
        return "," if separator == ";" and not count(".") else "."
    return "," if commas > count(".") else "."


def parse_numbers(texts: pa.Array, mark: str) -> Array:
    """Each text's number, or NaN if it is not plainly one."""
    if not to_mask(pc.string_is_ascii(texts.drop_null())).all():
        texts = from_texts([appearance(text or "").replace("\N{MINUS SIGN}", "-") for text in texts.to_pylist()])
    digits = f"([0-9]+([{mark}][0-9]*)?|[{mark}][0-9]+)"
    plain = np.flatnonzero(matches(texts, f"[-+]?{digits}{_EXPONENT}"))
    written = texts.take(from_numpy(plain))
    values = to_numpy((pc.replace_substring(written, ",", ".") if mark == "," else written).cast(pa.float64()))
    numbers = np.full(len(texts), np.nan)
    numbers[plain] = np.where(_marks_thousands(written, values, mark), np.nan, values)
    return numbers


def _marks_thousands(written: pa.Array, values: Array, mark: str) -> Mask:
    """Where the mark is a thousands separator, as in 500, 750, 1.000, 1.250.

    It is if all the numbers with a mark have three digits after it, and the rest go up to the hundreds.
    """
    marked = to_mask(pc.match_substring(written, mark))
    largest, rest = np.abs(values[marked]).max(initial=0), np.abs(values[~marked])
    hundreds = np.unique(rest[rest >= 100])
    telling = len(hundreds) > 2 or (len(hundreds) and 10 * largest <= hundreds[-1])
    return marked & bool(telling and hundreds[-1] < 1000 and matches(written, _THOUSANDS)[marked].all())


def is_quantity(text: str) -> bool:
    """Whether text that is not plainly a number holds one, as do `61.5 y` and `1 500`."""
    return bool(_QUANTITY.match(text) or _GROUPED.fullmatch(text))


def why_not_a_number(text: str) -> str | None:
    if text[0] in BELOW:
        return "not a number; if it is a marker's detection limit, give that as the marker's `limit`"
    if text[0] in ">\N{GREATER-THAN OR EQUAL TO}":
        return "not a number, and only a lower detection limit can be modelled; put a number in its place"
    if re.fullmatch(_THOUSANDS, text):
        plain = re.sub("[.,]", "", text)
        return (
            f"that may have a thousands separator; write {plain} or, for a decimal, {text}0 "
            "with one decimal mark throughout the table"
        )
    if grouped := _GROUPED.fullmatch(text.strip("$€£ ")):
        return f"the {unicodedata.name(grouped[1], 'space').lower()} is a thousands separator; save numbers without it"
    if re.fullmatch(r"[-+]?\d*[.,]\d+", text):
        return "other numbers have another decimal mark; use one throughout the table, and no thousands separator"
    if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text):
        return "not a number; if it is negative, write it with a minus sign in front"
    return None
