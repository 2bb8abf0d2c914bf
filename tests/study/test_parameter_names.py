from jmsim.model.parameters import Role
from jmsim.report.study.ordering import event_coefficients, in_order
from jmsim.study.results.parameter_names import parameters_named

NAMES = [
    "log.z.coef.Intercept",
    "log.z.sigma",
    "rho(log.z.Intercept, log.z.t)",
    "any.death.rate",
    "any.death.coef.Intercept",
    "any.death.coef.arm",
    "any.death.coef.arm:value(log.z)",
    "hazard ratio",
]


def test_an_owner_with_dots_in_its_name_is_recovered_from_its_coefficients():
    parameters = parameters_named(NAMES)
    assert [p.owner for p in parameters] == [*["log.z"] * 2, "", *["any.death"] * 4, ""]
    assert [p.name for p in parameters if p.role is Role.COEFFICIENT] == [NAMES[0], *NAMES[4:7]]
    assert [p.name for p in parameters if p.is_association] == [NAMES[6]]


def test_a_report_takes_the_association_first_and_then_the_rest_of_its_event():
    assert in_order(NAMES) == [NAMES[6], *NAMES[3:6], *NAMES[:3], NAMES[7]]
    assert event_coefficients(NAMES) == NAMES[5:7]
