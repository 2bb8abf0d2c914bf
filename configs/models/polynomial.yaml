# Quadratic paths, with three random effects.
seed: 1
replicates: 1000

model:
  markers:
    z:
      fixed: 1 + poly(t, 2)
      random: 1 + poly(t, 2)
  events:
    death:
      terms: arm + value(z)

truth:
  z:
    coef: {Intercept: 0, "poly(t, 2)": [0.5, -0.06]}
    tau: {Intercept: 0.8, "poly(t, 2)": [0.4, 0.08]}
    sigma: 0.3
  rho: 0
  death:
    coef: {arm: -0.3, value(z): 0.6}
    rate: 0.1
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
