# Age at onset in twins: a row for each twin, with the columns pair, mz, time and status.
model:
  events:
    onset:
      baseline: unspecified
      cluster: pair
      twins: {zygosity: mz}
