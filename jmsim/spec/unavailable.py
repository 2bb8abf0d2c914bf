"""Features that users ask for by name and that jmsim lacks, so that none is taken for a misspelling.

docs/limits.md lists the same features. Delete an entry when its feature is added.
"""

import re
from collections.abc import Iterable

from jmsim.errors import choices, suggest

_DISTRIBUTIONS = "lognormal gamma weibull beta poisson binomial student t"

# By the kind of name, or by the class of the block that a key would be in: each feature, and the names for it.
FEATURES = {
    "family": {
        "the negative binomial family": "negbin negativebinomial nbinom nb",
        "an ordinal or multinomial family": "ordinal multinomial categorical",
        "the gamma family": "gamma",
        "the beta family": "beta betabinomial",
        "Student's t family": "student studentt t",
        "the log-normal family": "lognormal",
        "a family with excess zeros": "zip zinb zeroinflated zeroinflatedpoisson hurdle twopart",
        "a quasi-likelihood family": "quasipoisson quasibinomial",
    },
    "form": {"a discrete-time hazard": "discrete", "an additive or proportional-odds model": "additive po"},
    "baseline": {"a gamma or generalised gamma baseline": "gamma gengamma"},
    "type": {"this distribution": _DISTRIBUTIONS},
    "method": {
        "Bayesian estimation": "bayes bayesian mcmc jmbayes jmbayes2",
        "the mixed model for repeated measures": "mmrm",
        "estimation by generalised estimating equations": "gee",
        "regression of the subdistribution hazard": "finegray",
        "landmarking": "landmark landmarking",
        "the restricted mean survival time": "rmst",
        "a latent class model": "lcmm jlcm",
    },
    "File": {"a group-sequential test": "tests", "Bayesian estimation": "priors"},
    "Model": {"a latent class model": "classes", "Bayesian estimation": "priors", "a cure fraction": "cure"},
    "Marker": {
        "a model for excess zeros": "zero",
        "a model for the residual variance": "scale",
        "fitting serial correlation": "serial",
    },
    "Event": {
        "a cure fraction": "cure",
        "interval censoring": "left right",
        "a multi-state model": "from to",
        "gap time": "clock",
    },
    "Design": {"interval censoring": "detection"},
    "Data": {"weighting": "weights"},
    "Method": {
        "Bayesian estimation": "priors prior",
        "a penalised fit": "penalty",
        "weighting": "weights",
        "a method's own view of the data": "view",
    },
}


def unavailable(name: str, kinds: Iterable[str]) -> str | None:
    """A clause that says so, if `name` stands for a missing feature of one of these kinds."""
    plain = re.sub(r"[\W_]", "", name.lower())
    features = (entry for kind in kinds for entry in FEATURES.get(kind, {}).items())
    return next((f"{feature} is not available" for feature, names in features if plain in names.split()), None)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The problem and remedy for the name of a family, method or the like that is not among the known ones."""
    if problem := unavailable(name, [kind]):
        return f"{kind} '{name}': {problem}; {choices(known)}"
    return f"unknown {kind} '{name}'; {suggest(name, known)}"
