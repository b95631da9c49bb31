# Times a fit to rows of midpoints and log-ranges, and saves the time and the answer: the
# log-likelihoods, the BIC, the untrimmed rows or the parameters. ChinaTemp saves that data set.
# Usage: Rscript intervals.R sn|mle|Idtmclust|fasttle|em|ccrm|ChinaTemp COLUMNS DOUBLES.bin RESULT.txt
arguments <- commandArgs(trailingOnly = TRUE)
package <- switch(arguments[1], sn = "sn", em = "mclust", ccrm = "iRegression", "MAINT.Data")
if (!suppressMessages(require(package, quietly = TRUE, character.only = TRUE))) quit(status = 3)
save_numbers <- function(numbers) writeLines(sprintf("%.17g", numbers), arguments[4])

if (arguments[1] == "ChinaTemp") {
  save_numbers(unlist(MAINT.Data::ChinaTemp[1:8]))
  quit()
}
values <- readBin(arguments[3], "double", file.size(arguments[3]) / 8)
y <- matrix(values, ncol = as.integer(arguments[2]), byrow = TRUE)
d <- ncol(y)
p <- d / 2
if (package == "MAINT.Data") {
  table <- IData(as.data.frame(y), Seq = "AllMidP_AllLogR", VarNames = paste0("x", 1:p))
}
if (package == "iRegression") {
  table <- setNames(data.frame(y[, 1:p], exp(y[, p + 1:p])), c(paste0("m", 1:p), paste0("r", 1:p)))
}

# One step from five components with unit covariances, at the first five rows.
em_step <- function() {
  unit <- array(diag(d), c(d, d, 5))
  variance <- list(modelName = "VVV", d = d, G = 5, sigma = unit, cholsigma = unit)
  z <- estepVVV(y, list(pro = rep(0.2, 5), mean = t(y[1:5, ]), variance = variance))$z
  found <- mstepVVV(y, z)$parameters
  c(found$pro, found$mean, found$variance$sigma)
}

# The first variable on the others.
regression <- function() {
  formula_of <- function(side) paste0(side, "1 ~ ", paste0(side, 2:p, collapse = " + "))
  found <- ccrm(formula_of("m"), formula_of("r"), data = table)
  c(found$coefficients.C, found$coefficients.R)
}

# A short fit is timed warm, as ours is.
if (arguments[1] == "sn" && nrow(y) <= 1000) invisible(replicate(3, msn.mle(y = y)))

set.seed(1)
seconds <- system.time(answer <- switch(arguments[1],
  sn = msn.mle(y = y)$logL,
  mle = MAINT.Data::mle(table, Model = "SKNormal")@logLiks,
  Idtmclust = Idtmclust(table, G = 1:9, Mxt = "HomandHet")@bic,
  fasttle = fasttle(table, CovCase = 1, alpha = 0.75, getalpha = "NO")@rawSet,
  em = em_step(),
  ccrm = regression()
))
save_numbers(c(seconds[["elapsed"]], answer))
