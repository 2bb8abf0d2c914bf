# A trial in 40 centres that differ in their risk of relapse and in how well the treatment works.
name: phmm_centres
seed: 1
replicates: 1000

model:
  events:
    relapse: {baseline: unspecified, terms: trt + age, random: 1 + trt, cluster: centre}

generate:
  events:
    relapse: {baseline: weibull}

truth:
  relapse:
    shape: 1.5
    rate: 0.2
    coef: {trt: -0.5, age: 0.3}
    tau: {Intercept: 0.6, trt: 0.4}
  rho: -0.3

design:
  N: 800
  clusters: {count: 40}
  covariates:
    trt: {type: balanced}
    age: {type: normal}  # standardised
  censoring: {type: uniform, min: 2, max: 6}

methods: [phmm, gamma_frailty, cox, cox_robust, cox_stratified]
