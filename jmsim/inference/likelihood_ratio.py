"""The likelihood-ratio test of two nested fits.

The statistic is 2 (log L1 - log L0). Under the smaller model it is chi-square on df, the number of added parameters
(Wilks 1938). If the larger adds one variance, that is on the boundary of its range under the smaller, and the statistic
is an equal mixture of chi-squares on df - 1 and df (Self and Liang 1987; Stram and Lee 1994). If it adds several, the
chi-square on df is kept, and is conservative.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from jmsim.errors import InputError, JmsimError
from jmsim.inference.fit import Fit
from jmsim.inference.nesting import added_variances, obstacles
from jmsim.inference.output import Printable
from jmsim.model.parameters import Role
from jmsim.numerics.boundary_test import chi_square_tail, mixture_tail

_QUADRATURE_ERROR = 0.05  # It may leave a larger model's log-likelihood this far below a smaller one's.


@dataclass(frozen=True)
class Candidate:
    """One of the two fits, with its number of parameters and its criteria."""

    name: str
    parameters: int
    loglik: float
    aic: float
    bic: float


@dataclass(frozen=True)
class LikelihoodRatio(Printable):
    smaller: Candidate
    larger: Candidate
    statistic: float
    df: int
    p: float
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def likelihood_ratio_test(fits: Sequence[tuple[str, Fit]]) -> LikelihoodRatio:
    """Test the smaller of two fits against the larger. They come in either order, each with the name to show."""
    named = [(_candidate(fit, name), fit) for name, fit in fits]
    (smaller, small), (larger, large) = sorted(named, key=lambda pair: pair[0].parameters)
    if problem := next(_incomparable(small, large), None):
        raise InputError(f"{smaller.name} and {larger.name} {problem}")
    df, gain = larger.parameters - smaller.parameters, larger.loglik - smaller.loglik
    if gain < -_QUADRATURE_ERROR:
        raise JmsimError(f"{larger.name} has the lower likelihood, so it missed its maximum; fit it again")
    statistic, added = 2 * max(gain, 0.0), added_variances(small, large)
    p = float(chi_square_tail(df, statistic))
    if added == 1 and statistic:
        p = float(mixture_tail(df - 1, statistic))
    return LikelihoodRatio(smaller, larger, statistic, df, p, tuple(_notes(small, large, added, df)))


def _candidate(fit: Fit, name: str) -> Candidate:
    if not fit.ok:
        raise InputError(f"{name}: the fit failed ({fit.message}), so there is nothing to test")
    if fit.fitted_by.robust_errors:
        raise InputError(f"{name}: sandwich errors do not trust the likelihood; use `jmsim contrast`")
    if fit.loglik is None or fit.likelihood is None or fit.aic is None or fit.bic is None:
        raise InputError(f"{name}: {fit.use} does not maximise a likelihood of the data; use `jm`")
    return Candidate(name, fit.likelihood.parameters, fit.loglik, fit.aic, fit.bic)


def _incomparable(small: Fit, large: Fit) -> Iterator[str]:
    """The reasons why the two cannot be tested against each other, the most basic first."""
    small_scope, large_scope = small.likelihood, large.likelihood
    assert small_scope is not None
    assert large_scope is not None
    if set(small_scope.of) != set(large_scope.of):
        outcomes = f"{' and '.join(small_scope.of)}, against {' and '.join(large_scope.of)}"
        yield f"model different outcomes ({outcomes}); give both the same markers and events"
    if small_scope.kind != large_scope.kind:
        yield f"have a {small_scope.kind} and a {large_scope.kind} likelihood, which do not compare; fit them alike"
    if small.reading.subjects != large.reading.subjects:
        counts = f"{small.reading.subjects:,} and {large.reading.subjects:,} subjects"
        yield f"were fitted to different data ({counts}); fit both to the same rows"
    for part, digest in small.fingerprint.items():
        if large.fingerprint.get(part, digest) != digest:
            yield f"were fitted to different data (they differ in {part}); fit both to the same rows"
    yield from _unlike_methods(small, large, joint=any(name in small.model.markers for name in small_scope.of))
    for obstacle in obstacles(small, large, small_scope.of):
        advice = "fit them by ML" if small_scope.kind == "restricted" else "compare them by AIC or BIC"
        yield f"are not nested: the first has {obstacle}; {advice}"
    if small_scope.kind == "restricted" and _marker_coefficients(small) != _marker_coefficients(large):
        yield "are REML fits with different fixed parts, which do not compare; fit both with reml: false"
    if small_scope.parameters == large_scope.parameters:
        yield "are the same model; give one of them a further term"


def _unlike_methods(small: Fit, large: Fit, joint: bool) -> Iterator[str]:
    associated = any(event.terms.associations for event in small.model.events.values())
    if small.use != large.use and associated and not joint:
        yield f"take a marker's value differently ({small.use} and {large.use}); use one method"
    if small.use != large.use and small.model.cluster:
        yield f"allow for clusters differently ({small.use} and {large.use}); use one method"
    ties = {fit.diagnostics.get("ties") or fit.fitted_by.tie_rule for fit in (small, large)}
    if len(ties) > 1 and (small.baselines or "grouped" in ties):
        yield "treat ties differently; give both the same method and `ties`"
    if len({fit.options.get("nodes") == 1 for fit in (small, large) if "nodes" in fit.diagnostics}) > 1:
        yield "integrate differently, as only one is by Laplace's approximation; give both the same `nodes`"
    if small.diagnostics.get("dropped", 0) != large.diagnostics.get("dropped", 0):
        yield "left out different subjects; remove those without a measurement from the table"


def _marker_coefficients(fit: Fit) -> set[str]:
    return {p.name for p in fit.with_role(Role.COEFFICIENT) if p.owner in fit.model.markers}


def _notes(small: Fit, large: Fit, added: int, df: int) -> Iterator[str]:
    yield from dict.fromkeys(filter(None, [small.outdated, large.outdated]))
    if added == 1:
        mixture = f"an equal mixture of chi-squares on {df - 1} and {df} df"
        yield f"A variance of zero is on the boundary, so p comes from {mixture}."
    elif added > 1:
        yield f"{added} variances of zero are on the boundary, so p is conservative (too large)."
    if added > 0 and len(large.with_role(Role.SERIAL_RANGE)) > len(small.with_role(Role.SERIAL_RANGE)):
        yield "A range has no meaning without its serial variance, so p is only a rough guide."
    if added > 0 and large.ratios.keys() - small.ratios.keys():
        yield "If a new coefficient multiplies a new random effect, p is only a rough guide."
    if small.status == "boundary":
        yield "The smaller fit is itself on the boundary, where the chi-square is only a rough guide."
