"""A diagnosis as tidy tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jmsim.diagnostics.findings import Findings
from jmsim.diagnostics.proportional import PROPORTIONAL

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

TableBlock = dict[str, Any]  # arrays, or values that all rows share


def check_table(findings: Findings) -> pa.Table:
    rows = [dict(vars(check), name=check.of, check=check.kind) for check in findings.checks]
    for tested in findings.proportionality:
        rows += [dict(vars(test), name=tested.event, check=PROPORTIONAL) for test in tested.tests]
    return pa.Table.from_pylist(rows, _CHECKS)


def residual_table(findings: Findings, ids: Sequence[str], clusters: Sequence[str]) -> pa.Table:
    return _stack(_residuals(findings, np.array(ids, object), np.array(clusters, object)), _RESIDUALS)


def curve_table(findings: Findings) -> pa.Table:
    return _stack(_curves(findings), _CURVES)


def _residuals(findings: Findings, ids: np.ndarray, clusters: np.ndarray) -> Iterator[TableBlock]:
    ids = ids if findings.subjects is None else ids[findings.subjects]
    for name, marker in findings.markers.items():
        yield {
            "part": "marker",
            "name": name,
            "id": ids[marker.subject],
            "imputation": marker.imputation,
            "t": marker.t,
            "observed": marker.y,
            "fitted": marker.fitted,
            "marginal": marker.marginal,
            "whitened": marker.whitened,
            "subject": marker.conditional,
            "standardised": marker.standardised,
        }
    for name, event in findings.events.items():
        residuals = {"fitted": event.cox_snell, "martingale": event.martingale, "cox_snell": event.cox_snell}
        yield dict(part="event", name=name, id=ids, imputation=0, t=event.time, observed=event.count, **residuals)
    for name, effect in findings.effects.items():
        estimates = {"fitted": effect.means, "standardised": effect.standardised}
        yield dict(part="effect", name=name, id=clusters if findings.clustered else ids, imputation=0, **estimates)


def _curves(findings: Findings) -> Iterator[TableBlock]:
    for check in findings.checks:
        yield dict(vars(check), name=check.of, plot=check.kind)
    for tested in findings.proportionality:
        for coefficient in tested.coefficients:
            (lower, upper), name = coefficient.band(findings.level), f"{tested.event}.coef.{coefficient.column}"
            points = {"x": coefficient.t, "observed": coefficient.observed, "expected": coefficient.estimate}
            yield dict(points, name=name, plot=PROPORTIONAL, lower=lower, upper=upper)
    for name, marker in findings.markers.items():
        t, observed, completed, half = marker.trend(findings.level)
        band = {"lower": -half, "upper": half}
        yield {"name": name, "plot": "marginal", "x": t, "observed": observed}
        if marker.imputation.any():
            yield dict(name=name, plot="marginal_completed", x=t, observed=completed, expected=0.0, **band)
    for curve in findings.survival:
        plot, stratum = "incidence" if curve.incidence else "survival", curve.stratum or None
        yield dict(vars(curve), name=curve.event, plot=plot, stratum=stratum, x=curve.t, expected=curve.fitted)


def _stack(blocks: Iterable[TableBlock], schema: pa.Schema) -> pa.Table:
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
