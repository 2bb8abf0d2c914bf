# Writes the files beside it from simulated data, and prints the values that the tests hold: Rscript make.R
library(survival)
set.seed(1)
n <- 40
d <- data.frame(id = 1:n, arm = rep(0:1, n / 2), time = ceiling(100 * rexp(n, 0.3)) / 100, status = rbinom(n, 1, 0.8))
show <- function(fit) print(summary(fit)$coefficients[, c("coef", "se(coef)")], digits = 8)
show(coxph(Surv(time, status) ~ arm, d))

# Start-stop rows, with a treatment that starts during follow-up and a recurrent event
treated <- data.frame(id = d$id, at = round(runif(n, 0.1, 4), 2))
flares <- unique(data.frame(id = sample(n, 90, TRUE), at = round(runif(90, 0.05, 5), 2)))
rows <- tmerge(d[c("id", "arm")], d, id = id, death = event(time, status))
rows <- tmerge(rows, treated, id = id, trt = tdc(at))
rows <- tmerge(rows, flares, id = id, flare = event(at))
write.csv(rows, "tmerge.csv", row.names = FALSE)
show(coxph(Surv(tstart, tstop, death) ~ arm + trt, rows))
show(coxph(Surv(tstart, tstop, flare) ~ arm + trt, rows))

# The same subjects in R's own formats and classes
write.csv(d, "plain.csv", row.names = FALSE)
write.table(d, "row_names.txt")
saveRDS(dplyr::group_by(d, arm), "grouped.rds")
saveRDS(list(note = "pilot", tables = list(sites = data.frame(site = 1:2), patients = d)), "list.rds")
local({
  compiled <- compiler::cmpfun(function(x) x + 1, list(optimize = 0))
  attributes(compiled) <- NULL
  environment(compiled) <- .BaseNamespaceEnv
  unevaluated <- (function(x) environment())(1 + 1)
  parent.env(unevaluated) <- globalenv()
  bytes <- as.raw(1:3)
  counts <- table(d$arm, d$status)
  for (i in 1:1200) assign(paste0("v", i), 0)
  d <- d
  save(list = ls(), file = "workspace.RData", compress = "xz")
})
typed <- d
typed$id <- bit64::as.integer64(2)^53 + d$id
typed$arm <- bit64::as.integer64(d$arm)
typed$start <- as.Date("2020-01-31") + d$id
typed$end <- typed$start + round(100 * d$time)
typed$seen <- as.POSIXct(format(typed$end), tz = "UTC") + 6 * 3600
typed$weeks <- as.difftime(round(100 * d$time) / 7, units = "weeks")
typed$score <- haven::labelled_spss(c(1, 999, -8, d$id[-(1:3)]), c(unknown = 999), 999, c(-9, -1))
typed$outcome <- Surv(d$time, d$status)
saveRDS(typed, "typed.rds")
