# A simulated trial in 37 centres (eortc in R's coxme). Both the risk and the treatment's effect vary.
model:
  events:
    relapse: {baseline: unspecified, terms: trt, random: 1 + trt, cluster: cluster}
