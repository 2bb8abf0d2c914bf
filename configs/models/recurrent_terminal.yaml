# Relapses recur until death, and their frailty enters the hazard of death too.
seed: 1
replicates: 1000

model:
  markers:
    z: {fixed: 1 + t, random: 1 + t}
  events:
    relapse: {recurrent: true, terms: arm + value(z), random: 1}
    death: {terms: value(z) + effect(relapse.Intercept)}
  correlated: [[z]]

truth:
  z:
    coef: {Intercept: 0, t: 0.3}
    tau: {Intercept: 0.8, t: 0.25}
    sigma: 0.4
  rho: {"z.Intercept, z.t": 0.2}
  relapse:
    coef: {arm: -0.4, value(z): 0.3}
    tau: {Intercept: 0.6}
    rate: 0.5
    shape: 1.1
  death:
    coef: {value(z): 0.5, effect(relapse.Intercept): 0.7}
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
