# CD4 count and death, with the baseline hazard left free.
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
      baseline: unspecified
      terms: drug + value(CD4)
