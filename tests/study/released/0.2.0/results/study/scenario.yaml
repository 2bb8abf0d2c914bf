seed: 7
replicates: 3
model:
  markers:
    z:
      fixed: 1 + t
      random: 1
  events:
    death:
      terms: arm + value(z)
truth:
  z:
    coef:
      Intercept: 0
      t: 0.5
    tau:
      Intercept: 1
    sigma: 0.4
  death:
    coef:
      arm: -0.3
      value(z): 0.5
    rate: 1
    shape: 1.5
design:
  N: 40
  n_i: 4
  visits:
    from: 0
    to: 1
  covariates:
    arm:
      type: balanced
  censoring:
    type: administrative
    at: 1.5
methods:
  nts: null
  first: null
name: study
