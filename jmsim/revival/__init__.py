"""The revival process (Dempsey 2015): a Gaussian marker described by the time left to live.

Importing this package registers its model, baseline, generator, methods and predictor. Its `diagnostics` module
registers those when they are wanted. Nothing below it imports it.
"""

from jmsim.generate.population import COHORTS
from jmsim.methods.registry import METHODS
from jmsim.model.build import BUILDERS
from jmsim.model.events.baselines import BASELINES
from jmsim.prediction.registry import predictor
from jmsim.revival.generate import RevivalCohort
from jmsim.revival.harmonic import Harmonic
from jmsim.revival.methods import Revival, RevivalImputed, RevivalMethod, RevivalUncensored
from jmsim.revival.model import RevivalProcess, build_revival_model
from jmsim.revival.prediction import Prognosis

BUILDERS.register(RevivalProcess.kind, build_revival_model)
BASELINES["ph"].register("harmonic", Harmonic)
COHORTS.register(RevivalProcess.kind, RevivalCohort)
predictor.register(RevivalMethod, lambda _, model, state: Prognosis(model, state))
METHODS.register("revival", Revival)
METHODS.register("revival_uncensored", RevivalUncensored)
METHODS.register("revival_imputed", RevivalImputed)
