"""The names of families, forms and baselines, however a textbook writes them."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator

from jmsim.spec.fields import Text

_SYNONYMS = {
    "normal": "gaussian",
    "binary": "bernoulli",
    "proportionalhazards": "ph",
    "acceleratedfailuretime": "aft",
    "lognormal": "lognormal",
    "loglogistic": "loglogistic",
    "piecewiseconstant": "piecewise",
    "piecewiseexponential": "piecewise",
    "bspline": "bspline",
    "restrictedcubicspline": "rcs",
}


def _usual(name: str) -> str:
    """The name's usual spelling, so that every spelling gives the same cell and carries the same truths."""
    name = unicodedata.normalize("NFKC", name).lower().removesuffix(".")  # Full-width letters become plain ones.
    return _SYNONYMS.get(re.sub(r"[-_ ]", "", name), name)


Name = Annotated[Text, AfterValidator(_usual)]
