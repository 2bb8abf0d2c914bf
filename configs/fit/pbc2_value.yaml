# Death by the current level of bilirubin. A transplant counts as censoring.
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
      terms: drug + value(bili)
