# Viral load in the first 60 days of ACTG 315, as a linear mixed model (Ye 2012, Table 3.1).
# The table needs the columns id, day and log10_rna.
data:
  t: day / 60
  keep: [day > 0, day <= 60]

model:
  markers:
    log10_rna: {fixed: 1 + t + I(t^2), random: 1 + I(t^2)}

methods:
  mixed:                            # maximum likelihood
  thesis: {use: mixed, reml: true}
