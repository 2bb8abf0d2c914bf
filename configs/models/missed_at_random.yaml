# Visits are moved and missed for reasons that have nothing to do with the marker.
seed: 1
replicates: 1000

model:
  markers:
    z: {fixed: 1 + t, random: 1 + t}
  events:
    death:
      terms: arm + value(z)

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
  N: 300
  n_i: 11
  visits: {from: 0, to: 5, jitter: 0.2, missed: 0.3}
  covariates:
    arm: {type: balanced}
  censoring:
    - {type: exponential, rate: 0.05}
    - {type: administrative, at: 5}

methods: [jm, two_stage]
