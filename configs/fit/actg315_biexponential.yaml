# Two-phase decay of viral load in the first 90 days of ACTG 315 (Ye 2012, Table 3.8).
# The table needs the columns id, day and log10_rna.
data:
  t: day / 90
  keep: [day > 0, day <= 90]

model:
  markers:
    log10_rna:
      curve: log10(exp(a1 - a2*t) + exp(a3 - a4*t))
      parameters: {a1: 12, a2: 30, a3: 7, a4: 1}
      random: a1 + a3 + a4

methods:
  mixed:                                  # the exact likelihood
  thesis: {use: mixed, linearise: true}   # Lindstrom-Bates
