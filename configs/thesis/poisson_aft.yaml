# Ye (2012), Tables 4.2-4.6: a count marker drives a Weibull AFT model.
name: thesis_poisson_aft
seed: 2012
replicates: 100

model:
  markers:
    z: {family: poisson, fixed: 1 + t, random: 1}
  events:
    dropout: {form: aft, baseline: weibull, terms: value(z)}

truth:
  z:
    coef: {Intercept: 0.7, t: 0.5}
    tau: {Intercept: 0.6}
  dropout:
    coef: {Intercept: -1, value(z): 0.5}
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
  - {}                          # Tables 4.2 and 4.3
  - design.N: 100               # Table 4.4
  - design.n_i: 6               # Table 4.5
  - truth.z.tau.Intercept: 0.4  # Table 4.6
  - truth.z.tau.Intercept: 0.8
