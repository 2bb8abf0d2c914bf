# The same work in R. Usage: Rscript peers.R PEER DATA.csv..., or reference NAME, or export TABLE FILE, or versions
# Prints the CPU seconds that PEER took on each data set, or NA where it failed, and exits with 3
# when a package is missing. Loading packages and reading data are not timed.

needs <- function(package) {
  if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) {
    cat(package)
    quit(status = 3)
  }
}

seconds <- function(work) sum(system.time(work, gcFirst = FALSE)[c("user.self", "sys.self")])

subjects <- function(data) data[!duplicated(data$id), ]

line <- function(data, fixed = z ~ t) {
  lme(fixed, random = ~ t | id, data = data, method = "ML", control = lmeControl(returnObject = TRUE))
}

joint <- function(data, fixed = z ~ t, event = Surv(time, status) ~ 1) {
  cox <- coxph(event, data = subjects(data), x = TRUE)
  summary(jointModel(line(data, fixed), cox, timeVar = "t", method = "weibull-PH-aGH"))
}

# Weibull regression on a time-fixed covariate, as log rate, association and shape of a hazard.
weibull <- function(ends, covariate) {
  fit <- survreg(Surv(time, status) ~ covariate, data = ends)
  unname(c(-coef(fit), 1) / fit$scale)
}

naive <- function(data) {
  before <- data[data$t <= data$time, ]
  last <- before[!duplicated(before$id, fromLast = TRUE), ]
  weibull(last, last$z)
}

nts <- function(data) {
  marker <- line(data)
  ends <- subjects(data)
  lines <- coef(marker)[as.character(ends$id), ]
  list(marker = marker, event = weibull(ends, lines[, 1] + lines[, 2] * ends$time))
}

# Cox's model on the last value so far, from each visit to the next.
locf <- function(data, formula = Surv(t, until, event) ~ z) {
  data <- data[data$t < data$time, ]
  last <- !duplicated(data$id, fromLast = TRUE)
  data$until <- ifelse(last, data$time, c(data$t[-1], NA))
  data$event <- last & data$status == 1
  coxph(formula, data = data)
}

# The mixed model, then Cox's model on each subject's predicted line.
two_stage <- function(data) {
  lines <- coef(line(data, z ~ t + t:arm))
  ends <- subjects(data)
  lines <- lines[as.character(ends$id), ]
  ends$who <- seq_len(nrow(ends))
  slope <- lines[, "t"] + lines[, "t:arm"] * ends$arm
  predicted <- function(who, t, ...) lines[who, 1] + slope[who] * t
  coxph(Surv(time, status) ~ tt(who) + arm + age, data = ends, tt = predicted)
}

# A data set like `data`, with new random effects, measurements and event times from an `nts` fit.
regenerate <- function(data, fit, censoring) {
  ends <- subjects(data)
  lines <- mvrnorm(nrow(ends), fixef(fit$marker), unclass(getVarCov(fit$marker)))
  shape <- fit$event[3]
  limit <- 5 * max(ends$time)
  event <- apply(lines, 1, function(b) {
    hazard <- function(t) shape * t^(shape - 1) * exp(fit$event[1] + fit$event[2] * (b[1] + b[2] * t))
    target <- rexp(1)
    gap <- function(t) integrate(hazard, 0, t, stop.on.error = FALSE)$value - target
    if (gap(limit) < 0) limit else uniroot(gap, c(1e-8, limit))$root
  })
  censored <- c(censoring$time, limit)[1 + findInterval(-runif(nrow(ends)), -censoring$surv)]
  row <- match(data$id, ends$id)
  data$z <- lines[row, 1] + lines[row, 2] * data$t + rnorm(nrow(data), sd = sigma(fit$marker))
  data$time <- pmin(event, censored)[row]
  data$status <- (event < censored)[row]
  data
}

# One replicate of lme_cox, with the time of its 500 bootstraps scaled from a few.
replicate_seconds <- function(data, bootstraps = 500, sampled = 20) {
  once <- seconds({
    joint(data)
    naive(data)
    fit <- nts(data)
    censoring <- survfit(Surv(time, 1 - status) ~ 1, data = subjects(data))
  })
  again <- seconds(for (k in seq_len(sampled)) try(nts(regenerate(data, fit, censoring)), silent = TRUE))
  once + again * (bootstraps + 1) / sampled # The extra one stands for generating the replicate itself.
}

# The model of configs/fit/NAME.yaml: what jointModel needs beyond its defaults.
reference <- function(name) {
  if (startsWith(name, "aids")) {
    marker <- lme(CD4 ~ obstime + obstime:drug, random = ~ obstime | patient, data = aids)
    event <- coxph(Surv(Time, death) ~ drug, data = aids.id, x = TRUE)
    baseline <- c(aids = "weibull-PH", aids_aft = "weibull-AFT", aids_piecewise = "piecewise-PH", aids_spline = "spline-PH")
    return(list(marker, event, timeVar = "obstime", method = paste0(baseline[[name]], "-aGH")))
  }
  marker <- lme(log(serBilir) ~ year, random = ~ year | id, data = pbc2)
  causes <- crLong(pbc2.id, "status", "alive", nameStrata = "cause", nameStatus = "ended")
  event <- switch(name,
    pbc2_strata = coxph(Surv(years, status2) ~ drug + strata(sex), data = pbc2.id, x = TRUE),
    pbc2_competing = coxph(Surv(years, ended) ~ drug * cause + strata(cause), data = causes, x = TRUE),
    coxph(Surv(years, status2) ~ drug, data = pbc2.id, x = TRUE)
  )
  slope <- list(fixed = ~1, random = ~1, indFixed = 2, indRandom = 2)
  area <- list(fixed = ~ 0 + year + I(year^2 / 2), random = ~ 0 + year + I(year^2 / 2), indFixed = 1:2, indRandom = 1:2)
  spline <- list(method = "spline-PH-aGH", knots = 5)
  c(list(marker, event, timeVar = "year"), switch(name,
    pbc2_value_slope = list(parameterization = "both", derivForm = slope),
    pbc2_lag = list(lag = 1),
    pbc2_cumulative = list(parameterization = "slope", derivForm = area),
    pbc2_interaction = list(interFact = list(value = ~drug, data = pbc2.id)),
    pbc2_strata = spline,
    pbc2_competing = c(spline, list(CompRisk = TRUE, interFact = list(value = ~cause, data = causes)))
  ))
}

reference_seconds <- function(name) {
  arguments <- reference(name)
  seconds(do.call(jointModel, arguments))
}

# Seconds a subject, for the first 20 who outlive five years. The fit is not timed.
survfit_seconds <- function(times) {
  fit <- do.call(jointModel, reference("pbc2_value"))
  ids <- head(pbc2.id$id[pbc2.id$years > 5], 20)
  history <- pbc2[pbc2$id %in% ids & pbc2$year <= 5, ]
  times <- as.numeric(strsplit(times, ",")[[1]])
  seconds(survfitJM(fit, history, idVar = "id", last.time = rep(5, 20), survTimes = times, M = 200)) / 20
}

glmm <- function(data, family) vcov(glmer(z ~ t + (1 | id), data = data, family = family))

decay <- function(data) {
  nlme(z ~ log10(exp(a1 - a2 * t) + exp(a3 - a4 * t)),
    fixed = a1 + a2 + a3 + a4 ~ 1, random = a1 + a3 + a4 ~ 1 | id, data = data,
    start = c(a1 = 12, a2 = 25, a3 = 7, a4 = 1)
  )
}

shared <- function(data, formula) coxme(formula, data = data, ties = "breslow")

# Among those who died, by maximum likelihood. As nlme cannot fix the range alone, it is estimated.
revival <- function(data) {
  dead <- with(data[data$death == 1, ], data.frame(
    id, prothrombin, t = day / 365, life = followup_days / 365, s = (followup_days - day) / 365,
    arm = factor((day > 0) * (1 + prednisone))
  ))
  dead$t <- dead$t + 1e-6 * duplicated(dead[c("id", "t")]) # corExp refuses two visits at one time.
  seconds(lme(prothrombin ~ arm + life + s + log(s + 1 / 365),
    random = ~ 1 | id, correlation = corExp(form = ~ t | id, nugget = TRUE), data = dead, method = "ML"
  ))
}

timed <- function(fit, ...) function(data) seconds(fit(data, ...))

# For a fit too quick for R's clock.
repeated <- function(fit, ...) function(data) seconds(for (k in 1:10) fit(data, ...)) / 10

peers <- list(
  joint = list("JM", timed(joint)),
  study = list("JM", replicate_seconds),
  trial = list("JM", timed(joint, z ~ t + t:arm, Surv(time, status) ~ arm + age)),
  reference = list("JM", reference_seconds),
  locf = list("JM", repeated(locf)),
  locf_trial = list("JM", repeated(locf, Surv(t, until, event) ~ z + arm + age)),
  two_stage = list("JM", timed(two_stage)),
  survfit = list("JM", survfit_seconds),
  poisson = list("lme4", timed(glmm, poisson)),
  bernoulli = list("lme4", timed(glmm, binomial)),
  eortc = list("coxme", timed(shared, Surv(time, status) ~ trt + (1 | cluster))),
  eortc_slope = list("coxme", timed(shared, Surv(time, status) ~ trt + (1 + trt | cluster))),
  centres = list("coxme", timed(shared, Surv(time, status) ~ trt + age + (1 | centre))),
  centres_slope = list("coxme", timed(shared, Surv(time, status) ~ trt + age + (1 + trt | centre))),
  revival = list("nlme", revival),
  decay = list("nlme", timed(decay))
)

versions <- function() {
  names <- c("survival", "nlme", "lme4", "coxme", "JM", "VAJointSurv", "simsurv")
  found <- vapply(names, function(name) tryCatch(format(packageVersion(name)), error = function(error) "absent"), "")
  cat(paste(c("R", names), c(format(getRversion()), found), collapse = ", "))
}

main <- function(arguments) {
  if (arguments[1] == "versions") return(versions())
  if (arguments[1] == "export") {
    needs(if (arguments[2] == "eortc") "coxme" else "JM")
    if (arguments[2] == "eortc") data(eortc)
    table <- get(arguments[2])
    write.csv(row.names = FALSE, file = arguments[3], switch(arguments[2],
      eortc = with(table, data.frame(cluster = center, time = y, status = uncens, trt)),
      # JM's years are of 365.24 days, and its arms are labelled the other way round.
      prothro = with(table, data.frame(
        id, day = round(time * 365.24), prothrombin = pro, followup_days = round(Time * 365.24), death,
        prednisone = as.integer(treat == "placebo")
      )),
      table
    ))
    quit()
  }
  peer <- peers[[arguments[1]]]
  needs(peer[[1]])
  set.seed(1)
  options(warn = -1)
  for (file in arguments[-1]) {
    data <- if (arguments[1] %in% c("reference", "survfit")) file else read.csv(file)
    cat(tryCatch(suppressMessages(peer[[2]](data)), error = function(error) NA), "\n")
  }
}

if (sys.nframe() == 0) main(commandArgs(trailingOnly = TRUE)) # Not when wide.R sources this file.
