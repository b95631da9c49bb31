# Times a fit to rows of midpoints and log-ranges, and saves the time and the answer: the
# log-likelihoods, the BIC or the untrimmed rows. ChinaTemp saves the bounds of that data set.
# Usage: Rscript intervals.R sn|mle|Idtmclust|fasttle|ChinaTemp COLUMNS DOUBLES.bin RESULT.txt
arguments <- commandArgs(trailingOnly = TRUE)
package <- if (arguments[1] == "sn") "sn" else "MAINT.Data"
if (!suppressMessages(require(package, quietly = TRUE, character.only = TRUE))) quit(status = 3)
save_numbers <- function(numbers) writeLines(sprintf("%.17g", numbers), arguments[4])

if (arguments[1] == "ChinaTemp") {
  save_numbers(unlist(MAINT.Data::ChinaTemp[1:8]))
  quit()
}
values <- readBin(arguments[3], "double", file.size(arguments[3]) / 8)
y <- matrix(values, ncol = as.integer(arguments[2]), byrow = TRUE)
if (package != "sn") {
  table <- IData(as.data.frame(y), Seq = "AllMidP_AllLogR", VarNames = paste0("x", 1:(ncol(y) / 2)))
}
set.seed(1)
seconds <- system.time(answer <- switch(arguments[1],
  sn = msn.mle(y = y)$logL,
  mle = MAINT.Data::mle(table, Model = "SKNormal")@logLiks,
  Idtmclust = Idtmclust(table, G = 1:9, Mxt = "HomandHet")@bic,
  fasttle = fasttle(table)@rawSet
))
save_numbers(c(seconds[["elapsed"]], answer))
