# Age at onset in twins, with the pair counts and variances of Xu (2004).
# The paper gives no baseline or censoring; ours make about a third of the twins have the event.
name: phmm_twins
seed: 1
replicates: 300

model:
  events:
    onset:
      baseline: unspecified
      cluster: pair
      twins: {zygosity: mz, unique: 0.02}

generate:
  events:
    onset: {baseline: weibull, origin: 12}

truth:
  onset:
    # The cumulative baseline hazard is ((t - 12) / 70)^1.5.
    shape: 1.5
    rate: 0.00170747
    genetic: 1.08
    common: 0.27

design:
  twins: {mz: 1874, dz: 1498}
  censoring: {type: uniform, min: 35, max: 53, per: cluster}  # a pair is interviewed at one age

methods: [phmm]
