# A curved mean path, whose slope and area drive the hazard.
seed: 1
replicates: 1000

model:
  markers:
    z:
      fixed: 1 + ns(t, knots=[1.5], bounds=[0, 5])
      random: 1 + t
  events:
    death:
      terms: arm + slope(z) + area(z)

truth:
  z:
    coef:
      Intercept: 0
      "ns(t, knots=[1.5], bounds=[0, 5])": [-0.6, 0.8]    # the change by times 1.5 and 5
    tau: {Intercept: 0.8, t: 0.25}
    sigma: 0.4
  rho: 0.2
  death:
    coef: {arm: -0.3, slope(z): 0.8, area(z): 0.15}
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
