# Times to infection in 38 dialysis patients, two for each (McGilchrist and Aisbett 1991).
model:
  events:
    infection: {baseline: unspecified, terms: age + female, cluster: cluster}
