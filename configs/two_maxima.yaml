# A binary marker that is nearly always one says little about its own random effect. The likelihood then often has a
# maximum on each side of zero in that effect's association.
replicates: 100

model:
  markers:
    B: {family: bernoulli, fixed: t*trt, random: 1}
    Y: {fixed: t*trt, random: 1 + t}
  events:
    death: {baseline: exponential, terms: trt + effect(B.Intercept) + effect(Y.Intercept) + effect(Y.t)}

truth:
  B:
    coef: {Intercept: 4, t: -0.5, trt: -0.5, "t:trt": 0.5}
  Y:
    coef: {Intercept: 2, t: -0.3, trt: -0.3, "t:trt": 0.3}
    sigma: 0.3
  covariance:
    - [1.00,  0.25,  0.25]
    - [0.25,  0.25, -0.05]
    - [0.25, -0.05,  0.25]
  death:
    coef: {trt: 0.2, effect(B.Intercept): 1, effect(Y.Intercept): 1, effect(Y.t): 1}
    rate: 0.2

design:
  N: 200
  n_i: 11
  visits: {from: 0, to: 4}
  covariates:
    trt: {type: balanced}
  censoring: {type: administrative, at: 4}

methods:
  jm: {intervals: wald}
