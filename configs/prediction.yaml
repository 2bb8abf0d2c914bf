# Rival models compared on prediction: who, of those alive at 2 years, dies by 5?
# The marker follows the time left to live, so the revival model is the true one.
seed: 1
replicates: 200

model:
  markers:
    y:
      revival: 1 + T + s + log(s + 1/365)
      range: 1.67
  events:
    death: {baseline: exponential}

truth:
  y:
    coef: {Intercept: 65, T: 1.75, s: -2.1, log(s + 1/365): 12}
    variance: {serial: 100, patient: 100, noise: 100}
  death:
    rate: 0.164

design:
  N: 300
  visits: [0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 7, 8]
  censoring: {type: uniform, min: 4, max: 12}

prediction: {landmark: 2, horizon: 5, N: 1000}   # new subjects for each replicate

methods:
  revival:
  jm:
    model: &joint
      markers: {y: {revival: null, range: null, fixed: 1 + t, random: 1 + t}}
      events: {death: {baseline: weibull, terms: value(y)}}
  locf:
    model: *joint
