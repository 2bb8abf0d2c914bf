# Death and transplantation as competing risks, each with its own hazard.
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
      status: status
      code: dead
      baseline: bspline
      knots: [5]
      terms: drug + value(bili)
    transplant:
      time: years
      status: status
      code: transplanted
      baseline: bspline
      knots: [5]
      terms: drug + value(bili)
