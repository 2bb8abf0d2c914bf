# Ye (2012), Tables 3.2-3.7: a linear marker drives a Weibull hazard.
name: thesis_lme_cox
seed: 2012
replicates: 500

model:
  markers:
    z: {family: gaussian, fixed: 1 + t, random: 1 + t}
  events:
    dropout: {form: ph, baseline: weibull, terms: value(z)}

truth:
  z:
    coef: {Intercept: 0.05, t: -0.6}
    tau: {Intercept: 1, t: 1}
    sigma: 0.4
  rho: 0.5
  dropout:
    coef: {value(z): -1}
    rate: 1
    shape: 5

design:
  N: 50
  n_i: 11
  visits: {from: 0, to: 1}
  truncation: false
  sampler: plugin           # the thesis's rule for event times, which is not the fitted model
  censoring: {type: administrative, at: 1}    # the study runs from time 0 to 1

methods:
  jm:
  naive:
  nts:
  mts: {bootstraps: 500}

vary:
  - {}                      # Tables 3.2 and 3.3
  - truth.z.sigma: 0.2      # Table 3.4
  - truth.z.sigma: 0.6
  - design.N: 100           # Table 3.5
  - design.n_i: 6           # Table 3.6
  - design.truncation: true # Table 3.7
