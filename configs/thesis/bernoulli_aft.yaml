# Ye (2012), Tables 4.8-4.12: a binary marker drives a Weibull AFT model.
name: thesis_bernoulli_aft
seed: 2012
replicates: 100

model:
  markers:
    z: {family: bernoulli, fixed: 1 + t, random: 1}
  events:
    dropout: {form: aft, baseline: weibull, terms: value(z)}

truth:
  z:
    coef: {Intercept: 0.4, t: 5}
    tau: {Intercept: 6}
  dropout:
    coef: {Intercept: -0.6, value(z): 0.07}
    scale: 1

design:
  N: 50
  n_i: 11
  visits: {from: 0, to: 1}
  truncation: false
  sampler: plugin           # the thesis's rule for event times, which is not the fitted model
  censoring: {type: administrative, at: 1}    # the study runs from time 0 to 1

methods:
  jm:                       # the exact likelihood, which the thesis did not fit
  jm_linear:                # the thesis's JM
  nts:
  mts: {bootstraps: 100}

vary:
  - {}                          # Tables 4.8 and 4.9
  - design.N: 100               # Table 4.10
  - design.n_i: 6               # Table 4.11
  - truth.z.tau.Intercept: 4    # Table 4.12
