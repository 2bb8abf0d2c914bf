"""Linear combinations of a fit's parameters."""

from jmsim.api.saved import FitOrPath, load_fit
from jmsim.inference.contrasts import Contrasts, estimate_contrasts


def contrast(fit: FitOrPath, *combinations: str) -> Contrasts:
    """Each combination is a sum of parameters times numbers, such as `2 * z.coef.t - z.coef.age`.

    A name may stand in backticks, as it must in `estimands`.
    """
    return estimate_contrasts(load_fit(fit), combinations)
