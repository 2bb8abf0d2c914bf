# Times to a tumour in 100 litters of three rats, one of them treated (Mantel, Bohidar and Ciminera 1977).
# For the females alone, add --set 'data.keep=male == 0' --set model.events.tumour.terms=rx
model:
  events:
    tumour: {baseline: unspecified, terms: rx + male, cluster: cluster}
