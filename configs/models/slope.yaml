# The hazard follows the marker's value and its rate of change.
seed: 1
replicates: 1000

model:
  markers:
    z: {fixed: 1 + t, random: 1 + t}
  events:
    death:
      terms: arm + value(z) + slope(z)

truth:
  z:
    coef: {Intercept: 0, t: 0.3}
    tau: {Intercept: 0.8, t: 0.25}
    sigma: 0.4
  rho: 0.2
  death:
    coef: {arm: -0.3, value(z): 0.4, slope(z): 1}
    rate: 0.08
    shape: 1.2

design:
  N: 300
  n_i: 11
  visits: {from: 0, to: 5}
  covariates:
    arm: {type: balanced}
  censoring:
    - {type: exponential, rate: 0.05}
    - {type: administrative, at: 5}

methods: [jm, two_stage]
