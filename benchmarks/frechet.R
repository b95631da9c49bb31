# Times a Fréchet regression on rows of covariates and equally likely values, and saves the time and
# the answer: the first fitted rows, the path, the shares of selection or the test's statistic.
# Usage: Rscript frechet.R fit|path|stability|test COVARIATES VALUES LOWEST TAUS DOUBLES.bin RESULT.txt
arguments <- commandArgs(trailingOnly = TRUE)
package <- if (arguments[1] == "test") "WRI" else "fastfrechet"
if (!suppressMessages(require(package, quietly = TRUE, character.only = TRUE))) quit(status = 3)
p <- as.integer(arguments[2])
m <- as.integer(arguments[3])
lowest <- as.numeric(arguments[4])
taus <- as.numeric(strsplit(arguments[5], ",")[[1]])
rows <- matrix(readBin(arguments[6], "double", file.size(arguments[6]) / 8), ncol = p + m, byrow = TRUE)
x <- rows[, 1:p]
y <- rows[, p + 1:m]

test <- function() {
  fit <- wass_regress(~., data.frame(x), "quantile", y, seq(0, 1, length.out = m))
  globalFtest(fit, permutation = TRUE, numPermu = 999)
  sum(sweep(fit$Qfit, 2, colMeans(fit$Qfit))^2) / m
}
seconds <- system.time(answer <- switch(arguments[1],
  fit = t(frechetreg_univar2wass(x, y, lower = lowest)$Qhat[1:100, ]),
  path = FRiSO_univar2wass(x, y, lower = lowest, tauseq = taus),
  stability = t(FRiSO_CPSS_univar2wass(x, y, B = 50, lower = lowest, tauseq = taus)$stability_paths),
  test = test()
))[["elapsed"]]
writeLines(sprintf("%.17g", c(seconds, answer)), arguments[7])
