"""Further tables, read in the way that the fitted table was."""

from dataclasses import replace
from typing import Any

from jmsim.api.layout import table_layout
from jmsim.data.batch import Batch
from jmsim.data.reading.layout import Pinned, Reading
from jmsim.data.reading.table import read_table
from jmsim.errors import InputError
from jmsim.inference.fit import Fit

_REFIT = " in the model file, and fit again"


def read_for(
    fit: Fit, data: Any, subjects: Any = None, encoding: str | None = None, outcomes: bool = True
) -> tuple[Batch, Reading]:
    """Read a table with the fit's levels and transforms. New clusters are numbered after the fitted ones.

    Without `outcomes`, the events' columns may be absent or blank, and follow-up then ends at infinity.
    """
    clusters = tuple(next(iter(fit.clusters.values()), ()))
    layout = replace(
        table_layout(fit.model, fit.columns),
        pinned=Pinned(fit.reading.levels | fit.reading.responses, clusters),
        outcomes=outcomes,
        id_named=fit.columns.id != "id",
    )
    if "t" in layout.remedies:  # That for a missing column `t` is a setting too.
        layout = replace(layout, remedies={**layout.remedies, "t": layout.remedies["t"] + _REFIT})
    try:
        return read_table(data, layout, encoding, subjects)
    except InputError as error:  # Its key is of a model file, which is not at hand.
        raise InputError(error.message + (_REFIT if error.setting else "")) from None
