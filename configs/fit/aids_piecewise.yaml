# CD4 count and death, with a hazard that is constant on each of seven intervals.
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
      baseline: piecewise
      # Sevenths of the observed times, each a little later so that a tied time falls before it.
      knots: [6.227143857, 11.07857243, 12.530001, 13.930001, 15.970001, 17.800001]
      terms: drug + value(CD4)
