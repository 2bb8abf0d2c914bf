# Seven Gaussian markers with fourteen random effects, after J. Murray's thesis on multivariate joint models.
seed: 1
replicates: 100

model:
  markers:
    y1..y7: {fixed: 1 + t + x1 + x2, random: 1 + t}
  events:
    death: {baseline: unspecified, terms: x2 + random(y1..y7)}

generate:
  events:
    death: {baseline: gompertz}

truth:
  y1..y7:
    coef: {Intercept: 2, t: -0.1, x1: 0.1, x2: -0.2}
    tau: {Intercept: 0.5, t: 0.244949}    # sqrt(0.06)
    sigma: 0.4
  "[y2, y4, y6]":
    coef: {Intercept: -2, t: 0.1, x1: -0.1, x2: 0.2}
  rho: 0
  death:
    coef: {x2: -0.2, random(y1..y7): [0.5, -0.5, 0.5, -0.5, 0.5, -0.5, 0.5]}
    rate: 0.0672055       # exp(-2.7)
    shape: 0.1

design:
  N: 500
  n_i: 10
  visits: {from: 0, to: 5}
  covariates:
    x1: {type: normal}
    x2: {type: bernoulli}
  censoring:
    - {type: exponential, rate: 0.0301974}    # exp(-3.5)
    - {type: administrative, at: 5.1}

methods: [jm]
