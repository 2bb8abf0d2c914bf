# The peers of the wide table. Usage: Rscript wide.R JOB DATA.csv CAP [DATA.csv CAP]...
# A file holds a few replicates of one size. For each file this prints a line of JSON about the fastest peer:
# its median CPU seconds a fit, and whether it was stopped at CAP seconds.

source("benchmarks/peers.R")

TRIAL <- z ~ t + t:arm
SPLINE <- z ~ ns(t, knots = 1.5, Boundary.knots = c(0, 5))
DEATH <- Surv(time, status) ~ arm + age
ARM <- Surv(time, status) ~ arm
RELAPSE <- Surv(time, status) ~ trt + age

by_lme <- function(data, fixed, random = ~ t | id) {
  lme(fixed, random = random, data = data, method = "ML", control = lmeControl(opt = "optim", returnObject = TRUE))
}

by_lmer <- function(data, fixed, random = ~ t | id) {
  formula <- update(fixed, bquote(. ~ . + (.(random[[2]]))))
  lmer(formula, data = data, REML = FALSE, control = lmerControl(calc.derivs = FALSE))
}

by_jm <- function(data, fixed, event, random = ~ t | id, method = "weibull-PH-aGH", ...) {
  marker <- by_lme(data, fixed, random)
  marker$call$fixed <- fixed
  summary(jointModel(marker, coxph(event, data = subjects(data), x = TRUE), timeVar = "t", method = method, ...))
}

va_marker <- function(name, data, degree = 1, spline = FALSE) {
  seen <- data[!is.na(data[[name]]), ]
  seen$y <- seen[[name]]
  trend <- if (spline) ns_term(seen$t, df = 2) else poly_term(seen$t, degree = degree, raw = TRUE)
  random <- poly_term(seen$t, degree = degree, raw = TRUE, intercept = TRUE)
  marker_term(y ~ 1, id = id, data = seen, time_fixef = trend, time_rng = random)
}

va_weibull <- function(times) poly_term(times, raw = TRUE, use_log = TRUE)

va_fit <- function(markers, hazards) {
  model <- joint_ms_ptr(markers = markers, survival_terms = hazards, max_threads = 1L)
  joint_ms_hess(model, joint_ms_opt(model, joint_ms_start_val(model))$par)
}

# Its hazard takes the random part of each marker, so it has no more parameters than ours.
by_va <- function(data, event, degree = 1, markers = "z", causes = 1, spline = FALSE) {
  terms <- lapply(markers, va_marker, data, degree, spline)
  hazards <- lapply(seq_len(causes), function(cause) {
    ends <- subjects(data)
    ends$status <- ends$status == cause
    ends$late <- !is.null(ends$entry)
    baseline <- if (spline) bs_term(ends$time, df = 4) else va_weibull(ends$time)
    surv_term(event, id = id, data = ends, time_fixef = baseline, delayed = late)
  })
  va_fit(terms, hazards)
}

# Two correlated frailties stand for our one that both hazards share.
recurrences <- function(data) {
  ends <- subjects(data)
  spells <- rbind(data[data$relapse == 1, ], transform(ends, t = time, relapse = 0))
  spells <- spells[order(spells$id, spells$t), ]
  spells$since <- ifelse(duplicated(spells$id), c(0, head(spells$t, -1)), 0)
  va_fit(list(va_marker("z", data)), list(
    surv_term(Surv(since, t, relapse) ~ arm, id = id, data = spells, time_fixef = va_weibull(spells$t), with_frailty = TRUE),
    surv_term(Surv(time, status) ~ 1, id = id, data = ends, time_fixef = va_weibull(ends$time), with_frailty = TRUE)
  ))
}

# Each subject's predicted line beside their outcome.
with_lines <- function(data, step_one) {
  ends <- subjects(data)
  lines <- coef(step_one(data, TRIAL))
  lines <- (if (is.data.frame(lines)) lines else lines$id)[as.character(ends$id), ]
  cbind(ends, level = lines[, 1], slope = lines[, "t"] + lines[, "t:arm"] * ends$arm, who = seq_len(nrow(ends)))
}

on_lines <- function(data, step_one) {
  ends <- with_lines(data, step_one)
  coxph(update(DEATH, . ~ . + tt(who)), data = ends, tt = function(who, t, ...) ends$level[who] + ends$slope[who] * t)
}

at_the_end <- function(data, step_one) {
  survreg(update(DEATH, . ~ . + I(level + slope * time)), data = with_lines(data, step_one))
}

# At each death, the mixed model of those at risk so far. A set that cannot be fitted is left out.
recalibrated <- function(data) {
  ends <- subjects(data)
  sets <- lapply(unique(ends$time[ends$status == 1]), function(now) {
    past <- data[data$time >= now & data$t <= now, ]
    set <- tryCatch(with_lines(past, by_lmer), error = function(error) NULL)
    if (!is.null(set)) with(set, cbind(arm, age, now, z = level + slope * now, dies = time == now & status == 1))
  })
  coxph(Surv(now, dies) ~ arm + age + z + strata(now), data = as.data.frame(do.call(rbind, sets)))
}

# Genetic and common variances, without the unique one, which we fix. Identical twins share one effect,
# since coxme's likelihood is infinite where the variance matrix is singular.
kinship <- function(data) {
  data$genome <- ifelse(data$mz == 1, data$id[match(data$pair, data$pair)], data$id)
  mz <- data$mz[!duplicated(data$pair)] == 1
  sharing <- function(share) {
    blocks <- unlist(ifelse(mz, list(1), list(c(1, share, 1))))
    bdsmatrix(2 - mz, blocks, dimnames = rep(list(unique(data$genome)), 2))
  }
  variances <- coxmeMlist(list(sharing(0.5), sharing(1)), rescale = FALSE, pdcheck = FALSE)
  coxme(Surv(time, status) ~ (1 | genome), data = data, varlist = variances, ties = "breslow")
}

bootstrapped <- function(data) {
  fit <- nts(data)
  censoring <- survfit(Surv(time, 1 - status) ~ 1, data = subjects(data))
  for (k in 1:10) nts(regenerate(data, fit, censoring))
}

# Event times alone, from the hazard of configs/trial.yaml.
by_simsurv <- function(data) {
  x <- subjects(data)[c("id", "arm", "age")]
  b <- data.frame(level = rnorm(nrow(x), 0, 0.8), slope = rnorm(nrow(x), 0.3 - 0.15 * x$arm, 0.25))
  hazard <- function(t, x, betas) {
    0.018 * t^0.2 * exp(-0.2 * x[["arm"]] + 0.03 * x[["age"]] + 0.7 * (betas[["level"]] + betas[["slope"]] * t))
  }
  simsurv(hazard = hazard, x = x, betas = b, maxt = 5, interval = c(1e-8, 6))
}

among_the_dead <- function(data) {
  lme(y ~ I(factor((t > 0) * as.integer(factor(arm)))) + time + I(time - t) + log(time - t + 1 / 365),
    random = ~ 1 | id, correlation = corExp(form = ~ t | id, nugget = TRUE), data = data[data$status == 1, ], method = "ML"
  )
}

peer <- function(name, package, fit, ...) list(name = name, package = package, fit = function(data) fit(data, ...))
jm <- function(...) peer("JM", "JM", by_jm, ...)
va <- function(...) peer("VAJointSurv", "VAJointSurv", by_va, ...)
linear <- function(...) list(peer("lmer", "lme4", by_lmer, ...), peer("lme", "nlme", by_lme, ...))
stepwise <- function(name, fit) {
  list(peer(paste("lmer,", name), "lme4", fit, by_lmer), peer(paste("lme,", name), "nlme", fit, by_lme))
}
plain <- function(name, formula, ...) peer(name, "survival", function(data) get(name)(formula, data = data, ...))
mixed_cox <- function(formula) peer("coxme", "coxme", function(data) coxme(formula, data = data, ties = "breslow"))

jobs <- list(
  joint = list(va(DEATH), jm(TRIAL, DEATH)),
  splines = list(va(ARM, spline = TRUE), jm(SPLINE, ARM, method = "spline-PH-aGH", lng.in.kn = 1)),
  quadratic = list(va(ARM, degree = 2), jm(z ~ t + I(t^2), ARM, ~ t + I(t^2) | id)),
  aft = list(jm(z ~ t, Surv(time, status) ~ 1, method = "weibull-AFT-aGH")),
  competing = list(va(ARM, causes = 2)),
  entry = list(va(Surv(entry, time, status) ~ arm)),
  markers = list(va(Surv(time, status) ~ 1, markers = c("z", "lesions"))),
  recurrent = list(peer("VAJointSurv", "VAJointSurv", recurrences)),
  line = linear(TRIAL),
  parabola = linear(z ~ t + I(t^2), ~ t + I(t^2) | id),
  poisson = list(peer("glmer", "lme4", glmm, poisson)),
  bernoulli = list(peer("glmer", "lme4", glmm, binomial)),
  decay = list(peer("nlme", "nlme", decay)),
  two_stage = stepwise("coxph", on_lines),
  nts = stepwise("survreg", at_the_end),
  mts = list(peer("lme, survreg", "nlme", bootstrapped)),
  locf = list(peer("coxph", "survival", locf, Surv(t, until, event) ~ z + arm + age)),
  naive = list(peer("survreg", "survival", function(data) {
    survreg(update(DEATH, . ~ . + z), data = data[!duplicated(data$id, fromLast = TRUE), ])
  })),
  rrc = list(peer("lmer, coxph", "lme4", recalibrated)),
  cox = list(plain("coxph", RELAPSE)),
  parametric = list(plain("survreg", RELAPSE)),
  km = list(plain("survfit", Surv(time, status) ~ 1, conf.type = "log-log")),
  logrank = list(plain("survdiff", Surv(time, status) ~ trt)),
  steps = list(peer("survSplit, coxph", "survival", function(data) {
    periods <- survSplit(Surv(time, status) ~ trt + age, data, cut = 1)
    coxph(Surv(tstart, time, status) ~ trt + age + I(trt * (tstart >= 1)), data = periods)
  })),
  robust = list(plain("coxph", update(RELAPSE, . ~ . + cluster(centre)))),
  stratified = list(plain("coxph", update(RELAPSE, . ~ . + strata(centre)))),
  gamma = list(plain("coxph", update(RELAPSE, . ~ . + frailty(centre)))),
  intercepts = list(
    plain("coxph", update(RELAPSE, . ~ . + frailty.gaussian(centre))), mixed_cox(update(RELAPSE, . ~ . + (1 | centre)))
  ),
  slopes = list(mixed_cox(update(RELAPSE, . ~ . + (1 + trt | centre)))),
  twins = list(peer("coxme", "coxme", kinship)),
  revival = list(peer("lme", "nlme", among_the_dead)),
  generate = list(peer("simsurv", "simsurv", by_simsurv))
)

# NA for a fit that fails.
once <- function(fit, data) {
  tryCatch(seconds(suppressMessages(fit(data))), error = function(error) NA)
}

# Quick fits are repeated, which spares the peer its warm-up and R's coarse clock.
typical <- function(fit, sets) {
  times <- NULL
  for (data in sets) {
    taken <- once(fit, data)
    if (!is.na(taken) && taken < 0.15) {
      count <- ceiling(0.03 / max(taken, 0.002))
      taken <- once(function(data) for (k in seq_len(count)) fit(data), data) / count
    }
    times <- c(times, taken)
    if (sum(times, na.rm = TRUE) > 0.5) break
  }
  c(seconds = median(times, na.rm = TRUE), over = 0)
}

cpu_seconds <- function(pid) {
  parts <- as.numeric(strsplit(system2("ps", c("-o", "time=", "-p", pid), stdout = TRUE)[1], ":")[[1]])
  sum(rev(parts) * 60^(seq_along(parts) - 1), na.rm = TRUE)
}

# One fit in a process of its own, since R's time limits cannot stop compiled code.
capped <- function(fit, data, cap) {
  job <- parallel::mcparallel(once(fit, data))
  repeat {
    found <- parallel::mccollect(job, wait = FALSE, timeout = 0.2)
    if (!is.null(found)) return(c(seconds = c(found[[1]], NA)[1], over = 0))
    if (cpu_seconds(job$pid) >= cap) break
  }
  tools::pskill(job$pid, tools::SIGKILL)
  parallel::mccollect(job)
  c(seconds = cap, over = 1)
}

# A peer that was quick at the size before runs here, already warm. One that was stopped would be again.
timing <- function(fit, sets, cap, before) {
  if (isTRUE(before[["over"]] == 1 && before[["seconds"]] >= cap)) return(before)
  if (isTRUE(before[["seconds"]] < 0.1)) return(typical(fit, sets))
  for (data in sets) {
    found <- capped(fit, data, cap)
    if (!is.na(found[["seconds"]])) break
  }
  if (isTRUE(found[["seconds"]] < 0.5)) typical(fit, sets) else found
}

fastest <- function(peers, timings) {
  best <- which.min(vapply(timings, `[[`, 0, "seconds"))
  if (!length(best)) return("null")
  found <- timings[[best]]
  sprintf('{"name": "%s", "seconds": %g, "over": %d}', peers[[best]]$name, found[["seconds"]], found[["over"]])
}

arguments <- commandArgs(trailingOnly = TRUE)
options(warn = -1)
set.seed(1)
for (package in c("survival", "splines", "MASS")) needs(package)
peers <- Filter(function(peer) nzchar(system.file(package = peer$package)), jobs[[arguments[1]]])
for (peer in if (length(peers)) peers else jobs[[arguments[1]]]) needs(peer$package)
timings <- vector("list", length(peers))
for (k in seq(2, length(arguments), 2)) {
  data <- read.csv(arguments[k])
  sets <- split(data, data$replicate)
  timings <- Map(function(peer, before) timing(peer$fit, sets, as.numeric(arguments[k + 1]), before), peers, timings)
  cat(fastest(peers, timings), "\n")
}
