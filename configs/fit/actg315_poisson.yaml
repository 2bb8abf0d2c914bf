# CD4 cells in hundreds, as a count, in the first 90 days of ACTG 315 (Ye 2012, Table 4.1).
# The table needs the columns id, day and cd4.
data:
  t: day / 90
  keep: [day > 0, day <= 90]

model:
  markers:
    count: {family: poisson, response: round(cd4 / 100), fixed: 1 + t, random: 1}

methods: mixed
