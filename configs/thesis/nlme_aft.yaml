# Ye (2012), Table 3.9: two-phase decay of log10 viral load drives a Weibull AFT model.
name: thesis_nlme_aft
seed: 2012
replicates: 50

model:
  markers:
    z:
      curve: log10(exp(a1 - a2*t) + exp(a3 - a4*t))
      parameters: {a1: 12, a2: 25, a3: 7, a4: 1}
      random: a1 + a2 + a3 + a4
  events:
    dropout: {form: aft, baseline: weibull, terms: value(z)}

truth:
  z:
    coef: {a1: 11.7, a2: 30.5, a3: 7.4, a4: 1.7}
    sigma: 0.3
  covariance:
    - [ 1.00, -1.80,  1.12, 0.60]
    - [-1.80, 12.96, -3.46, 0.11]
    - [ 1.12, -3.46,  2.56, 2.88]
    - [ 0.60,  0.11,  2.88, 9.00]
  dropout:
    coef: {Intercept: 0.5, value(z): -0.4}
    scale: 1.3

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
  naive:
  nts:
  mts: {bootstraps: 50}
