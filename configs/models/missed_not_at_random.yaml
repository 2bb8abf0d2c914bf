# A visit is likelier to be missed when its value would have been high.
seed: 1
replicates: 1000

model:
  markers:
    z: {fixed: 1 + t, random: 1 + t, missing: 1 + z}
  events:
    death:
      terms: arm + value(z)

truth:
  z:
    coef: {Intercept: 0, t: 0.3}
    tau: {Intercept: 0.8, t: 0.25}
    sigma: 0.4
    missing: {Intercept: -1, z: 0.6}
  rho: 0.2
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

methods:
  jm:
  ignoring:
    use: jm
    model: {markers: {z: {missing: }}}
