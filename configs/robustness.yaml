# How each method fares when the random effects are not normal, and when visits are irregular.
seed: 2001
replicates: 500

model:
  markers:
    z: {fixed: 1 + t, random: 1 + t}
  events:
    death: {baseline: weibull, terms: arm + value(z)}

truth:
  z:
    coef: {Intercept: 0, t: 0.2}
    tau: {Intercept: 1, t: 0.2}
    sigma: 0.6
  rho: 0.2
  death:
    coef: {arm: -0.5, value(z): 0.8}
    rate: 0.05
    shape: 1.5

design:
  N: 500
  visits: {times: [0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5]}
  covariates:
    arm: {type: balanced}
  censoring:
    - {type: exponential, rate: 0.05}
    - {type: administrative, at: 5}

methods:
  jm:
  two_stage:
  rrc:
  conditional_score:
  locf:
  naive:
  nts:
  mts: {bootstraps: 100}
  oracle:

vary:                       # Means, SDs and the correlation are those under `truth` in every cell.
  departures.effects:
    - {type: normal}
    - {type: skewed, skewness: 2}
    - {type: mixture, shift: 4}
  design.visits:
    - {times: [0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5]}
    - {rate: 2.5, to: 5}    # at time 0, and then at random
