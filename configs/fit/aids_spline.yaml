# CD4 count and death, with a cubic B-spline for the log hazard.
# The data are the `aids` table of R's JM package, saved as CSV.
data:
  id: patient
  t: obstime
  factors: {drug: ddC}

model:
  markers:
    CD4: {fixed: 1 + t + t:drug, random: 1 + t}
  events:
    death:
      time: Time
      status: death
      baseline: bspline
      knots: [7.366666667, 12.2, 13.2, 15.15666667, 17.41]    # sixths of the observed times
      terms: drug + value(CD4)
