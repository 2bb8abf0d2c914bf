# Prothrombin in 488 patients with cirrhosis, aligned on the years left to live (Dempsey 2015).
# The first method gives the published "uncensored" estimates, and `jmsim explore` the tables of means.
data:
  t: day / 365
  factors: {prednisone: [0, 1]}

model:
  markers:
    prothrombin:
      # Both arms are contrasts with the null level of the visit before treatment.
      revival: 1 + after:prednisone + T + s + log(s + 1/365)
      range: 1.67
  events:
    death: {baseline: exponential, time: followup_days / 365, status: death}

methods: [revival_uncensored, revival]
