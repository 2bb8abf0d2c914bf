"""A scenario's true values, checked against the model that generates its data."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from jmsim.errors import InputError, Key, suggest
from jmsim.model.effects.dependence import Dependence
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Role, Scale
from jmsim.numerics.arrays import Array
from jmsim.numerics.matrices import cholesky
from jmsim.spec.study.scenario import Scenario
from jmsim.spec.study.truth import RhoPattern


def true_theta(model: JointModel, scenario: Scenario, correlated: bool) -> tuple[Array, dict[str, float]]:
    """theta (parameter, 1), and the true values by name. `correlated` is whether `rho` is called for."""
    if model.dependence:
        return _with_dependence(model, model.dependence, scenario)
    taus = [model.standard_deviation(j).name for j in range(len(model.effects))]
    _check_names([p.name for p in model.parameters], taus, scenario)
    truth, stored = dict(scenario.truth), _stored(model, scenario)
    if scenario.covariance is None:
        for name in taus:
            if truth[name] < 0:
                raise InputError("is a standard deviation, so must be 0 or more", scenario.truth_keys[name])
        sd, correlation = np.array([truth[name] for name in taus]), _correlation(model, scenario, correlated)
    else:
        sd, correlation = _split(np.array(scenario.covariance), model)
    if len(sd) and np.linalg.eigvalsh(correlation)[0] < 1e-12:
        key = ("truth", "rho" if scenario.covariance is None else "covariance")
        raise InputError("the random effects' covariance is not positive definite; weaken the correlations", key)
    truth |= dict(zip(taus, sd.tolist(), strict=True))
    pairs = [(k, j) for k, j in combinations(range(len(sd)), 2) if sd[k] and sd[j]]
    truth |= {model.correlation(k, j).name: float(correlation[k, j]) for k, j in pairs}
    return model.pack(stored, sd[:, None] * cholesky(correlation))[:, None], truth


def _stored(model: JointModel, scenario: Scenario) -> list[Array]:
    for parameter in model.parameters:
        if parameter.scale is Scale.LOG and scenario.truth[parameter.name] <= 0:
            raise InputError("must be more than 0", scenario.truth_keys[parameter.name])
    return [p.stored.forward(np.array(scenario.truth[p.name])) for p in model.parameters]


def _with_dependence(model: JointModel, dependence: Dependence, scenario: Scenario) -> tuple[Array, dict[str, float]]:
    pairs = {p.name: [part.name for part in p.between] for p in dependence.roots if p.role is Role.CORRELATION}
    correlations, variances = list(pairs), [p.name for p in dependence.roots if p.role is Role.VARIANCE]
    if scenario.covariance is not None:
        raise InputError("this model takes its variances by name; remove it", ("truth", "covariance"))
    if scenario.rho_pattern and correlations:
        raise InputError("this model takes one number or named pairs; remove the pattern", ("truth", "rho"))
    given = replace(scenario, rho=None) if correlations else scenario
    _check_names([p.name for p in model.parameters] + variances, [], given)
    for name in variances:
        if scenario.truth[name] < 0:
            raise InputError("is a variance, so must be 0 or more", scenario.truth_keys[name])
    truth = dict.fromkeys(correlations, 0.0 if isinstance(scenario.rho, dict) else scenario.rho or 0.0)
    for pair, value in scenario.rho.items() if isinstance(scenario.rho, dict) else ():
        names = {name for name, between in pairs.items() if sorted(between) == sorted(pair)}
        if not names:
            known = [", ".join(between) for between in pairs.values()]
            raise InputError(
                f"'{', '.join(pair)}' has no correlation; {suggest(', '.join(pair), known)}", ("truth", "rho")
            )
        truth[names.pop()] = value
    theta = np.array([*_stored(model, scenario), *dependence.true_roots(scenario.truth | truth)])
    with np.errstate(invalid="ignore"):
        derived = {p.name: float(value) for p, value in model.natural(list(theta)).items() if np.isfinite(value)}
    return theta[:, None], derived | scenario.truth


def _check_names(parameters: list[str], taus: list[str], scenario: Scenario) -> None:
    needed = parameters + (taus if scenario.covariance is None else [])
    missing = [name for name in needed if name not in scenario.truth]
    for name in scenario.truth:
        if name not in needed:
            if name in taus:
                raise InputError("`covariance` takes the place of tau and rho; keep one", scenario.truth_keys[name])
            problem = f"the model has no such parameter; {suggest(name, missing)}"
            if not missing and any(
                f"{factor}[{levels[0]}]" in name for factor, levels in scenario.design.levels.items()
            ):
                problem = (
                    "this reference level has no column; remove it, and give the other levels as differences from it"
                )
            raise InputError(problem, scenario.truth_keys[name])
    if missing:
        raise InputError(f"has no value for {', '.join(missing)}; add it", _nearest_key(missing[0], scenario))
    if scenario.rho is not None and (scenario.covariance is not None or len(taus) < 2):
        reason = "there are no two random effects" if len(taus) < 2 else "`covariance` takes its place"
        raise InputError(f"{reason}; remove it", ("truth", "rho"))


def _nearest_key(name: str, scenario: Scenario) -> Key:
    """The deepest part of `truth` under which the missing name belongs."""
    prefixes = [key[:depth] for key in scenario.truth_keys.values() for depth in range(2, len(key))]
    above = [key for key in prefixes if name.startswith(".".join(map(str, key[1:])) + ".")]
    return max(above, key=len, default=("truth",))


def _correlation(model: JointModel, scenario: Scenario, needed: bool) -> Array:
    names, rho = [effect.name for effect in model.effects], scenario.rho
    if rho is None and needed:
        raise InputError("has no value for rho, the random effects' correlation; add `rho: 0` for none", ("truth",))
    if not isinstance(rho, dict):
        return np.where(np.eye(len(names)), 1.0, rho or 0.0)
    matrix = _patterned(model, scenario.rho_pattern or RhoPattern())
    for pair, value in rho.items():
        for name in pair:
            if name not in names:
                raise InputError(f"'{name}' is not a random effect; {suggest(name, names)}", ("truth", "rho"))
        j, k = map(names.index, pair)
        matrix[j, k] = matrix[k, j] = value
    return matrix


def _patterned(model: JointModel, pattern: RhoPattern) -> Array:
    effects = [(effect.owner, effect.column) for effect in model.effects]
    terms = [term for _, term in effects]
    shared = [term for term in dict.fromkeys(terms) if terms.count(term) > 1]
    for term in pattern.same_term if isinstance(pattern.same_term, dict) else ():
        if term not in shared:
            problem = f"no two markers have a random effect of this term; {suggest(term, shared)}"
            raise InputError(problem, ("truth", "rho", "same_term", term))
    matrix = np.eye(len(effects))
    for j, k in combinations(range(len(effects)), 2):
        matrix[j, k] = matrix[k, j] = pattern.correlation(effects[j], effects[k])
    return matrix


def _split(covariance: Array, model: JointModel) -> tuple[Array, Array]:
    key, names = ("truth", "covariance"), [effect.name for effect in model.effects]
    if covariance.shape != (len(names), len(names)):
        raise InputError(f"needs {len(names)} rows and columns, for {', '.join(names) or 'no effects'}", key)
    if len(unequal := np.argwhere(~np.isclose(covariance, covariance.T, rtol=1e-9, atol=0))):
        j, k = unequal[0]
        raise InputError(f"row {j + 1}, column {k + 1} differs from its mirror image; make them equal", key)
    if (np.diag(covariance) <= 0).any():
        raise InputError("is not positive definite; every variance on its diagonal must be more than 0", key)
    sd = np.sqrt(np.diag(covariance))
    return sd, covariance / np.outer(sd, sd)
