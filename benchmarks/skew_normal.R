# Times a Skew-Normal fit on rows of midpoints and log-ranges, and saves the time and the
# log-likelihoods. With ChinaTemp in place of a package, saves the bounds of that data set.
# Usage: Rscript skew_normal.R sn|MAINT.Data|ChinaTemp COLUMNS DOUBLES.bin RESULT.txt
arguments <- commandArgs(trailingOnly = TRUE)
package <- if (arguments[1] == "sn") "sn" else "MAINT.Data"
if (!suppressMessages(requireNamespace(package, quietly = TRUE))) quit(status = 3)
save_numbers <- function(numbers) writeLines(sprintf("%.17g", numbers), arguments[4])

if (arguments[1] == "ChinaTemp") {
  save_numbers(unlist(MAINT.Data::ChinaTemp[1:8]))
  quit()
}
values <- readBin(arguments[3], "double", file.size(arguments[3]) / 8)
y <- matrix(values, ncol = as.integer(arguments[2]), byrow = TRUE)
set.seed(1)
if (package == "sn") {
  seconds <- system.time(answer <- sn::msn.mle(y = y)$logL)
} else {
  suppressMessages(library(MAINT.Data))
  table <- IData(as.data.frame(y), Seq = "AllMidP_AllLogR", VarNames = paste0("x", 1:(ncol(y) / 2)))
  seconds <- system.time(answer <- MAINT.Data::mle(table, Model = "SKNormal")@logLiks)
}
save_numbers(c(seconds[["elapsed"]], answer))
