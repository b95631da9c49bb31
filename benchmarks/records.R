# Times fitdistrplus on rows of class counts, of which the first row holds the classes' lower limits.
# It saves the time, and then each row's log-likelihood.
# Usage: Rscript records.R DISTRIBUTION CLASSES DOUBLES.bin RESULT.txt
arguments <- commandArgs(trailingOnly = TRUE)
if (!suppressMessages(require("fitdistrplus", quietly = TRUE))) quit(status = 3)
numbers <- readBin(arguments[3], "double", file.size(arguments[3]) / 8)
rows <- matrix(numbers, ncol = as.integer(arguments[2]), byrow = TRUE)
classes <- data.frame(left = c(NA, rows[1, -1]), right = c(rows[1, -1], NA))

fit <- function(counts) {
  used <- counts > 0
  fitdistcens(classes[used, ], arguments[1], weights = as.integer(counts[used]))$loglik
}
seconds <- system.time(answer <- suppressWarnings(apply(rows[-1, ], 1, fit)))[["elapsed"]]
writeLines(sprintf("%.17g", c(seconds, answer)), arguments[4])
