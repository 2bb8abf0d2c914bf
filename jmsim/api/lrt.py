"""The likelihood-ratio test of two nested fits."""

from jmsim.api.saved import FitOrPath, load_fit
from jmsim.inference.likelihood_ratio import LikelihoodRatio, likelihood_ratio_test


def lrt(first: FitOrPath, second: FitOrPath) -> LikelihoodRatio:
    """Test the smaller of two fits, given in either order, against the larger."""
    fits = [(load_fit(source), source) for source in (first, second)]
    return likelihood_ratio_test([(fit.method if fit is source else str(source), fit) for fit, source in fits])
