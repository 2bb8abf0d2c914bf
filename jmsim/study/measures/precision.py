"""How many replicates a Monte Carlo standard error needs (Morris, White and Crowther 2019)."""

import math

from jmsim.errors import InputError
from jmsim.spec.fields import is_number
from jmsim.spec.study.scenario import Scenario
from jmsim.study.measures.binomial import replicates_for, share_mcse

FINEST, COARSEST = 0.0005, 0.1


def check_mcse(mcse: float) -> None:
    if not (is_number(mcse) and FINEST <= mcse <= COARSEST):
        raise InputError(f"--mcse must be from {FINEST:g} to {COARSEST:g}, not {mcse}; one point is 0.01")


def replicates_advice(scenario: Scenario, mcse: float) -> list[str]:
    """Sentences on the precision that the planned replicates give, and on the number that `mcse` needs.

    The Monte Carlo SE of a power is greatest at 0.5. That of a bias is the sample SE over sqrt(B).
    """
    level, planned = scenario.level, scenario.replicates
    coverage, power = (share_mcse(share, planned) for share in (level, 0.5))
    return [
        f"With {planned:,} replicates, the Monte Carlo SE is {coverage:.2g} for a coverage of {level:g}, at "
        f"most {power:.2g} for a power, and {planned**-0.5:.2g} sample SEs for a bias.",
        f"A Monte Carlo SE of {mcse:g} needs {replicates_for(level, mcse):,} replicates for that coverage, "
        f"{replicates_for(0.5, mcse):,} for any power, and {math.ceil(round(mcse**-2, 6)):,} for a bias in "
        "units of the sample SE.",
    ]
