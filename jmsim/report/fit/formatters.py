"""Registers the text that `str` gives for each result of `inference/`."""

from jmsim.inference.output import FORMATTERS
from jmsim.report.fit.text import describe

FORMATTERS.register("Fit", lambda fit: describe([fit]))
FORMATTERS.register("Fits", lambda fits: describe(list(fits.values())))
