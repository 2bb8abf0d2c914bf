# Subjects switch treatment at a random time, which moves both marker and hazard.
seed: 1
replicates: 1000

model:
  markers:
    z: {fixed: 1 + t + switched, random: 1 + t}
  events:
    death:
      terms: switched + value(z)

truth:
  z:
    coef: {Intercept: 0, t: 0.3, switched: -0.4}
    tau: {Intercept: 0.8, t: 0.25}
    sigma: 0.4
  rho: 0.2
  death:
    coef: {switched: -0.5, value(z): 0.6}
    rate: 0.1
    shape: 1.2

design:
  N: 300
  n_i: 11
  visits: {from: 0, to: 5}
  covariates:
    switched: {type: switch, rate: 0.25}
  censoring:
    - {type: exponential, rate: 0.05}
    - {type: administrative, at: 5}

methods: [jm, two_stage]
