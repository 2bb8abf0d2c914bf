# Three markers of mixed families with five random effects, after J. Murray's thesis on multivariate joint models.
seed: 1
replicates: 300

model:
  markers:
    y1: {fixed: 1 + t + x1 + x2, random: 1 + t}
    y2: {family: poisson, fixed: 1 + t + x1 + x2, random: 1 + t}
    y3: {family: bernoulli, fixed: 1 + t + x1 + x2, random: 1}
  events:
    death: {baseline: unspecified, terms: x2 + random(y1) + random(y2) + random(y3)}

generate:
  events:
    death: {baseline: gompertz}

truth:
  y1:
    coef: {Intercept: -2, t: 0.1, x1: -0.1, x2: 0.2}
    sigma: 0.4
  y2:
    coef: {Intercept: 2, t: -0.1, x1: 0.1, x2: 0.2}
  y3:
    coef: {Intercept: 1, t: -1, x1: 1, x2: -1}
  covariance:
    - [0.25,  0,    0.125, 0,    0.125]
    - [0,     0.09, 0,     0,    0]
    - [0.125, 0,    0.5,   0,    0.125]
    - [0,     0,    0,     0.09, 0]
    - [0.125, 0,    0.125, 0,    2]
  death:
    coef: {x2: -0.2, random(y1): 0.5, random(y2): -0.5, random(y3): 0.5}
    rate: 0.0497871       # exp(-3)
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
