"""A diagnosis as tidy tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jmsim.diagnostics.findings import Findings

_RESIDUALS = pa.schema(
    [
        *((name, pa.string()) for name in ("part", "name", "id")),
        ("imputation", pa.int64()),
        *((name, pa.float64()) for name in ("t", "observed", "fitted", "marginal", "whitened", "subject")),
        *((name, pa.float64()) for name in ("standardised", "martingale", "cox_snell")),
    ]
)
_CURVES = pa.schema(
    [
        *((name, pa.string()) for name in ("name", "plot", "stratum")),
        *((name, pa.float64()) for name in ("x", "observed", "expected", "lower", "upper", "p")),
        ("flagged", pa.bool_()),
    ]
)
_CHECKS = pa.schema(
    {"name": "string", "check": "string", "statistic": "f8", "p": "f8", "flagged": "bool", "term": "string", "df": "i8"}
)
PROPORTIONAL = "proportional_hazards"

Columns = dict[str, Any]  # arrays, or values that all rows share


def check_table(found: Findings) -> pa.Table:
    rows = [dict(vars(check), name=check.of, check=check.kind) for check in found.checks]
    rows += [
        dict(vars(test), name=own.event, check=PROPORTIONAL) for own in found.proportionality for test in own.tests
    ]
    return pa.Table.from_pylist(rows, _CHECKS)


def residual_table(found: Findings, ids: Sequence[str], clusters: Sequence[str]) -> pa.Table:
    return _stack(_residuals(found, np.array(ids, object), np.array(clusters, object)), _RESIDUALS)


def curve_table(found: Findings) -> pa.Table:
    return _stack(_curves(found), _CURVES)


def _residuals(found: Findings, ids: np.ndarray, clusters: np.ndarray) -> Iterator[Columns]:
    for name, own in found.markers.items():
        yield {
            "part": "marker",
            "name": name,
            "id": ids[own.subject],
            "imputation": own.imputation,
            "t": own.t,
            "observed": own.y,
            "fitted": own.fitted,
            "marginal": own.marginal,
            "whitened": own.whitened,
            "subject": own.own,
            "standardised": own.standardised,
        }
    for name, event in found.events.items():
        residuals = {"fitted": event.cox_snell, "martingale": event.martingale, "cox_snell": event.cox_snell}
        yield dict(part="event", name=name, id=ids, imputation=0, t=event.time, observed=event.count, **residuals)
    for name, (means, sd) in found.effects.items():
        owners, standardised = clusters if found.clustered else ids, means / sd
        yield {
            "part": "effect",
            "name": name,
            "id": owners,
            "imputation": 0,
            "fitted": means,
            "standardised": standardised,
        }


def _curves(found: Findings) -> Iterator[Columns]:
    for check in found.checks:
        yield dict(vars(check), name=check.of, plot=check.kind)
    for tested in found.proportionality:
        for course in tested.courses:
            (lower, upper), name = course.band(found.level), f"{tested.event}.coef.{course.column}"
            points = {"x": course.t, "observed": course.observed, "expected": course.estimate}
            yield dict(points, name=name, plot=PROPORTIONAL, lower=lower, upper=upper)
    for name, own in found.markers.items():
        t, observed, completed, half = own.trend(found.level)
        band = {"lower": -half, "upper": half}
        yield {"name": name, "plot": "marginal", "x": t, "observed": observed}
        if own.imputation.any():
            yield dict(name=name, plot="marginal_completed", x=t, observed=completed, expected=0.0, **band)
    for curve in found.survival:
        plot, stratum = "incidence" if curve.incidence else "survival", curve.stratum or None
        yield dict(vars(curve), name=curve.event, plot=plot, stratum=stratum, x=curve.t, expected=curve.fitted)


def _stack(blocks: Iterable[Columns], schema: pa.Schema) -> pa.Table:
    """What a block lacks is null, as is NaN."""
    tables = [schema.empty_table()]
    for block in blocks:
        values = [block.get(name) for name in schema.names]
        size = next(len(x) for x in values if isinstance(x, np.ndarray))
        arrays = [
            pa.array(x, kind, from_pandas=True) if isinstance(x, np.ndarray) else pa.repeat(pa.scalar(x, kind), size)
            for x, kind in zip(values, schema.types, strict=True)
        ]
        tables.append(pa.table(arrays, schema=schema))
    return pa.concat_tables(tables)
