# A marker aligned on the years left to live, with the estimates from the prothrombin trial as its truth.
name: revival
seed: 1
replicates: 1000

model:
  markers:
    y:
      revival: 1 + after:arm + T + s + log(s + 1/365)
      range: 1.67
  events:
    death: {baseline: exponential}

truth:
  y:
    coef:
      Intercept: 63.45
      after:arm[control]: 2.41
      after:arm[prednisone]: 13.55
      T: 1.75
      s: -2.11
      log(s + 1/365): 4.66
    variance: {serial: 210, patient: 207, noise: 180}
  death:
    rate: 0.164

design:
  N: 488
  visits: [0, 0.25, 0.5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
  covariates:
    arm: {type: balanced, levels: [control, prednisone]}
  censoring: {type: uniform, max: 13.4}

methods: [revival, revival_uncensored]
