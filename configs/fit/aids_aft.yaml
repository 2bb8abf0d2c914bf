# CD4 count and death, with the count speeding or slowing the clock.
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
      form: aft
      baseline: weibull
      terms: drug + value(CD4)
