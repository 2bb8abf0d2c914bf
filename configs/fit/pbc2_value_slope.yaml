# Death by the level of bilirubin and how fast it is changing.
# The data are the `pbc2` table of R's JM package, saved as CSV.
data:
  t: year
  factors: {drug: placebo}

model:
  markers:
    bili: {response: log(serBilir), fixed: 1 + t, random: 1 + t}
  events:
    death:
      time: years
      status: status2
      baseline: weibull
      terms: drug + value(bili) + slope(bili)
