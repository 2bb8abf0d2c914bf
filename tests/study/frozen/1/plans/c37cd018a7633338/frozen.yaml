seed: 7
replicates: 4
model:
  markers:
    z:
      fixed: 1 + t
      random: '1'
  events:
    death:
      terms: value(z)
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
      value(z): 0.5
    rate: 1
    shape: 1.5
design:
  N: 30
  n_i: 4
  visits:
    from: 0
    to: 1
  censoring:
    type: administrative
    at: 1.5
methods:
  jm: null
  nts: null
name: frozen
vary:
  truth.death.rate:
  - 1
  - 0.005
