# What Ye (2012) calls things, for `jmsim report --compare TABLE --names THIS`. Theirs: ours.
settings:
  N: design.N
  n_i: design.n_i
  sigma: truth.z.sigma
  tau: truth.z.tau.Intercept
  truncated: design.truncation=true

parameters:
  alpha0: z.coef.Intercept
  alpha1: z.coef.t
  beta: dropout.coef.value(z)
  beta0: dropout.coef.Intercept
  beta1: dropout.coef.value(z)
  scale: dropout.scale
  sd_intercept: z.tau.Intercept
  sd_slope: z.tau.t
  sigma: z.sigma
  tau: z.tau.Intercept

designs:                            # what holds for one design only
  lme_cox:
    study: thesis_lme_cox
  nlme_aft:
    study: thesis_nlme_aft
    parameters: {alpha1: z.coef.a1, alpha2: z.coef.a2, alpha3: z.coef.a3, alpha4: z.coef.a4}
    methods: {jm: jm_linear}        # outside the linear design, its JM is the linearised one
  poisson_aft:
    study: thesis_poisson_aft
    methods: {jm: jm_linear}
  bernoulli_aft:
    study: thesis_bernoulli_aft
    methods: {jm: jm_linear}
