# Whether CD4 is at least 200 in the first 90 days of ACTG 315 (Ye 2012, Table 4.7).
# The table needs the columns id, day and cd4.
data:
  t: day / 90
  keep: [day > 0, day <= 90]

model:
  markers:
    high: {family: bernoulli, response: cd4 >= 200, fixed: 1 + t, random: 1 + t}

methods: mixed
