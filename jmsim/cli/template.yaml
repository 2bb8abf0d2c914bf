# A two-arm trial in which a marker, measured with error, drives the hazard of death.
#   jmsim check FILE    validate and preview
#   jmsim run FILE      run the study and print its table
#   jmsim schema --help how to make your editor complete the keys
seed: 1
replicates: 200

# The model that is generated, and that each method fits. Time is `t` in every formula.
model:
  markers:
    z:
      family: gaussian            # or poisson, bernoulli, binomial
      fixed: 1 + t + t:arm        # or a nonlinear `curve` with its `parameters`
      random: 1 + t
  events:
    death:
      form: ph                    # proportional hazards, or aft
      baseline: weibull
      terms: arm + value(z)       # value(z) is the marker's true value at time t

# One number for each parameter. Its path, such as z.coef.t, is its name in the results.
truth:
  z:
    coef: {Intercept: 0, t: 0.3, "t:arm": -0.2}
    tau: {Intercept: 0.8, t: 0.3} # SDs of the random effects
    sigma: 0.5                    # SD of the measurement error
  rho: 0.2                        # correlation of the random effects
  death:
    coef: {arm: -0.3, value(z): 0.7}
    rate: 0.1                     # baseline hazard = rate * shape * t^(shape - 1)
    shape: 1.3

design:
  N: 200                          # subjects
  n_i: 6                          # visits planned for each
  visits: {from: 0, to: 5}        # or a list of times, without n_i
  truncation: true                # no measurements after follow-up ends
  covariates:
    arm: {type: balanced}         # or bernoulli, categorical, normal, uniform
  censoring:                      # the earliest applies
    - {type: exponential, rate: 0.05}
    - {type: administrative, at: 5}

methods:
  jm:                             # the joint likelihood
  two_stage:                      # the mixed model first, then survival given its predictions
  # cox:                          # a label of your own, for a method with other settings
  #   use: two_stage
  #   model: {events: {death: {baseline: unspecified}}}

# One cell for each combination of these values.
# vary:
#   design.N: [100, 200]
#   truth.death.coef.value(z): [0, 0.7]
