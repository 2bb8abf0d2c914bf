# CD4 count and death in the ddI/ddC trial: the `aids` table of R's JM package, saved as CSV.
#   jmsim fit configs/fit/aids.yaml aids.csv
data:
  id: patient
  t: obstime
  factors: {drug: ddC}      # the reference level

model:
  markers:
    CD4: {fixed: 1 + t + t:drug, random: 1 + t}
  events:
    death: {time: Time, status: death, baseline: weibull, terms: drug + value(CD4)}
