# Writes formulas.csv from the table and formulas of formulas.py.
# `columns` is the width of R's model matrix, and `rank` the number of coefficients that are not NA.
library(survival)
library(nlme)
folder <- commandArgs(TRUE)[1]
visits <- read.csv(file.path(folder, "visits.csv"))
first <- visits[!duplicated(visits$id), ]
cases <- read.csv(file.path(folder, "cases.csv"))

marker <- function(formula) {
  whole <- model.matrix(as.formula(paste("~", formula)), visits)
  decomposition <- qr(whole)
  visits$kept <- whole[, decomposition$pivot[seq_len(decomposition$rank)], drop = FALSE]
  fit <- lme(z ~ 0 + kept, visits, ~ 1 | id, method = "ML")
  c(ncol(whole), decomposition$rank, logLik(fit))
}

event <- function(formula, stratified) {
  text <- paste("Surv(time, status) ~", formula, if (stratified) "+ strata(b)")
  fit <- coxph(as.formula(text), first, eps = 1e-11, toler.chol = 1e-12)
  c(length(coef(fit)), sum(!is.na(coef(fit))), tail(fit$loglik, 1))
}

found <- mapply(function(kind, r) if (kind == "marker") marker(r) else event(r, kind == "strata"), cases$kind, cases$r)
cases$columns <- found[1, ]
cases$rank <- found[2, ]
cases$loglik <- round(found[3, ], 6)
write.csv(cases[names(cases) != "r"], "formulas.csv", row.names = FALSE)
