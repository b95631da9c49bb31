# Times HistDAWass on a table with one row for each bin, and saves the time and the answer.
# Usage: Rscript histdawass.R barycenter|covariance|regression|kmeans TABLE.csv RESULT.txt
arguments <- commandArgs(trailingOnly = TRUE)
if (!suppressMessages(requireNamespace("HistDAWass", quietly = TRUE))) quit(status = 3)
suppressMessages(library(HistDAWass))

long <- read.csv(arguments[2])
units <- unique(long$unit)
variables <- unique(long$variable)
cells <- lapply(
  split(long, list(factor(long$unit, units), factor(long$variable, variables))),
  function(bins) {
    ends <- c(head(cumsum(bins$weight), -1), 1)
    opens <- c(TRUE, bins$lower[-1] > head(bins$upper, -1))  # the first bin, or one after a gap
    kept <- rbind(opens, TRUE)
    distributionH(x = rbind(bins$lower, bins$upper)[kept], p = rbind(c(0, head(ends, -1)), ends)[kept])
  }
)
table <- MatH(unname(cells), length(units), length(variables), paste0("u", units),
              paste0("v", variables))

job <- switch(arguments[1],
  barycenter = function() lapply(seq_along(variables), function(j) WH.vec.mean(table[, j])),
  covariance = function() WH.var.covar(table),
  regression = function() WH.regression.two.components(table, 1, 2:length(variables)),
  kmeans = function() WH_kmeans(table, k = 5, rep = 5)$solution$IDX
)
set.seed(1)
seconds <- system.time(answer <- job())[["elapsed"]]
if (arguments[1] == "barycenter") {
  answer <- sapply(answer, function(centre) sapply(1:19 / 20, function(t) compQ(centre, t)))
}
writeLines(sprintf("%.17g", c(seconds, unlist(answer))), arguments[3])
