# Each site has a baseline of its own.
seed: 1
replicates: 1000

model:
  markers:
    z: {fixed: 1 + t, random: 1 + t}
  events:
    death:
      strata: site
      terms: arm + value(z)

truth:
  z:
    coef: {Intercept: 0, t: 0.3}
    tau: {Intercept: 0.8, t: 0.25}
    sigma: 0.4
  rho: 0.2
  death:
    coef: {arm: -0.3, value(z): 0.6}
    north: {rate: 0.06, shape: 1.5}
    south: {rate: 0.2, shape: 0.8}

design:
  N: 300
  n_i: 11
  visits: {from: 0, to: 5}
  covariates:
    arm: {type: balanced}
    site: {type: categorical, levels: [north, south]}
  censoring:
    - {type: exponential, rate: 0.05}
    - {type: administrative, at: 5}

methods: [jm, two_stage]
