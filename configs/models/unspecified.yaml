# Drawn from a Weibull hazard, and fitted with the baseline left unspecified.
seed: 1
replicates: 1000

model:
  markers:
    z: {fixed: 1 + t, random: 1 + t}
  events:
    death:
      baseline: unspecified
      terms: arm + value(z)

generate:
  events:
    death: {baseline: weibull}

truth:
  z:
    coef: {Intercept: 0, t: 0.3}
    tau: {Intercept: 0.8, t: 0.25}
    sigma: 0.4
  rho: 0.2
  death:
    coef: {arm: -0.3, value(z): 0.6}
    rate: 0.1
    shape: 1.2

design:
  N: 200
  n_i: 11
  visits: {from: 0, to: 5}
  covariates:
    arm: {type: balanced}
  censoring:
    - {type: exponential, rate: 0.05}
    - {type: administrative, at: 5}

methods: [jm, two_stage, locf]
