"""Registers the text that `str` gives for each result of `inference/`."""

from jmsim.inference.output import FORMATTERS
from jmsim.report.fit.tests import describe_contrasts, describe_likelihood_ratio
from jmsim.report.fit.text import describe

FORMATTERS.register("Fit", lambda fit: describe([fit]))
FORMATTERS.register("Fits", lambda fits: describe(list(fits.values())))
FORMATTERS.register("LikelihoodRatio", describe_likelihood_ratio)
FORMATTERS.register("Contrasts", describe_contrasts)
