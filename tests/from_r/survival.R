# Writes incidence.csv, zph.csv and martingale.csv from the table of frozen.py.
library(survival)
library(nlme)
visits <- read.csv(commandArgs(TRUE)[1])
first <- visits[!duplicated(visits$id), ]
first$cause <- factor(first$status, 0:2, c("censored", "death", "transplant"))
first$last_z <- visits$z[!duplicated(visits$id, fromLast = TRUE)]

# A row (start, stop] from each visit to the next.
long <- visits
long$final <- !duplicated(long$id, fromLast = TRUE)
long$stop <- ifelse(long$final, long$time, c(long$t[-1], NA))
long$dead <- long$final & long$status == 1
long$again <- !long$final & c(long$relapse[-1], 0) == 1

# A row for each unit of time, with the mixed model's prediction at its end.
lines <- coef(lme(z ~ t, visits, ~ 1 | id, method = "ML"))
predicted <- function(id, t) lines[as.character(id), 1] + lines[as.character(id), 2] * t
first$dead <- first$status == 1
units <- survSplit(Surv(entry, time, dead) ~ ., first, cut = 1:30)
units$path <- predicted(units$id, units$time)
first$path <- predicted(first$id, first$time)

incidence <- function(case, formula) {
  fit <- survfit(formula, first, id = id, conf.type = "log-log")
  at <- summary(fit, times = c(3, 6, 10.5))
  group <- if (is.null(at$strata)) "" else sub("=(.*)", "[\\1]", paste0(", ", at$strata))
  do.call(rbind, lapply(2:3, function(k) data.frame(
    case, parameter = paste0(fit$states[k], ".incidence(", at$time, group, ")"),
    estimate = at$pstate[, k], se = at$std.err[, k], lower = at$lower[, k], upper = at$upper[, k]
  )))
}
write.csv(row.names = FALSE, file = "incidence.csv", rbind(
  incidence("ties", Surv(time, cause) ~ 1),
  incidence("no ties", Surv(exact, cause) ~ 1),
  incidence("groups", Surv(time, cause) ~ site),
  incidence("entry", Surv(entry, time, cause) ~ 1),
  incidence("entry and groups", Surv(entry, time, cause) ~ arm)
))

zph <- function(case, fit, event = "death") {
  tests <- cox.zph(fit)$table
  data.frame(case, event, term = rownames(tests), chisq = tests[, "chisq"], df = tests[, "df"])
}
write.csv(row.names = FALSE, file = "zph.csv", rbind(
  zph("efron", coxph(Surv(time, dead) ~ arm + site + z, first)),
  zph("breslow", coxph(Surv(time, dead) ~ arm + site + z, first, ties = "breslow")),
  zph("no ties", coxph(Surv(exact, dead) ~ arm * site, first)),
  zph("far from zero", coxph(Surv(time, dead) ~ arm * I(id + 2000), first)),
  zph("spline", coxph(Surv(time, dead) ~ arm + splines::ns(id, df = 3), first)),
  zph("strata and entry", coxph(Surv(entry, time, dead) ~ arm + z + strata(site), first)),
  zph("changing", coxph(Surv(t, stop, dead) ~ arm + dose, long)),
  zph("locf", coxph(Surv(t, stop, dead) ~ arm + z, long)),
  zph("naive", coxph(Surv(entry, time, dead) ~ arm + last_z, first)),
  zph("two_stage", coxph(Surv(entry, time, dead) ~ arm + path, units)),
  zph("nts", coxph(Surv(entry, time, dead) ~ arm + path, first)),
  zph("competing", coxph(Surv(time, status == 1) ~ arm + site, first)),
  zph("competing", coxph(Surv(time, status == 2) ~ arm, first), "transplant"),
  zph("recurrent", coxph(Surv(t, stop, again) ~ arm + dose + strata(site), long), "relapse"),
  zph("robust", coxph(Surv(time, dead) ~ arm + site, first, cluster = ward)),
  zph("stratified", coxph(Surv(time, dead) ~ arm + site + strata(ward), first)),
  zph("gamma", coxph(Surv(exact, dead) ~ arm + id + frailty(ward, eps = 1e-10), first, ties = "breslow",
                     control = coxph.control(outer.max = 100)))
))

martingale <- function(case, fit, id = first$id) {
  sums <- rowsum(residuals(fit), id)[1:15, ]
  data.frame(case, id = names(sums), martingale = round(sums, 8))
}
write.csv(row.names = FALSE, file = "martingale.csv", rbind(
  martingale("cox", coxph(Surv(entry, time, dead) ~ arm + z, first, ties = "breslow")),
  martingale("naive", coxph(Surv(entry, time, dead) ~ arm + last_z, first, ties = "breslow")),
  martingale("locf", coxph(Surv(t, stop, dead) ~ arm + z, long, ties = "breslow"), long$id),
  martingale("cox_stratified", coxph(Surv(entry, time, dead) ~ arm + id + strata(ward), first, ties = "breslow")),
  martingale("gamma_frailty", coxph(Surv(exact, dead) ~ arm + id + frailty(ward, eps = 1e-10), first, ties = "breslow",
                                    control = coxph.control(outer.max = 100)))
))
