# A Gaussian marker and a count, with correlated effects and visits of their own.
seed: 1
replicates: 1000

model:
  markers:
    z: {fixed: 1 + t, random: 1 + t}
    lesions: {family: poisson, fixed: 1 + t, random: 1}
  events:
    death:
      terms: value(z) + value(lesions)

truth:
  z:
    coef: {Intercept: 0, t: 0.3}
    tau: {Intercept: 0.8, t: 0.25}
    sigma: 0.4
  lesions:
    coef: {Intercept: 0.5, t: -0.1}
    tau: {Intercept: 0.7}
  rho: 0.3
  death:
    coef: {value(z): 0.5, value(lesions): 0.4}
    rate: 0.1
    shape: 1.2

design:
  N: 300
  n_i: 11
  visits: {from: 0, to: 5}
  markers:
    lesions: {visits: [0, 1, 2, 3, 4]}
  censoring:
    - {type: exponential, rate: 0.05}
    - {type: administrative, at: 5}

methods: [jm, two_stage]
