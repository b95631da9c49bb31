# Times binsmooth on rows of class counts, or a forecaster of HistDAWass on rows of edges and
# cumulative weights. It saves the time, and the number of fits or the forecast's mean.
# Usage: Rscript published.R tail|means|smoothing|neighbours COLUMNS DOUBLES.bin RESULT.txt
arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[1]
package <- if (job %in% c("tail", "means")) "binsmooth" else "HistDAWass"
if (!suppressMessages(require(package, quietly = TRUE, character.only = TRUE))) quit(status = 3)
k <- as.integer(arguments[2])
rows <- matrix(readBin(arguments[3], "double", file.size(arguments[3]) / 8), ncol = k, byrow = TRUE)

if (package == "binsmooth") {
  # The first row has the upper limits of the classes, and the last column the known means.
  limits <- c(rows[1, 1:(k - 2)], NA)
  fit <- function(row) splinebins(limits, row[-k], if (job == "means") row[k])
  run <- function() length(apply(rows[-1, ], 1, fit))
} else {
  series <- new("HTS", epocs = nrow(rows))
  series@data <- lapply(seq_len(nrow(rows)), function(i) {
    new("TdistributionH", tstamp = i, x = rows[i, 1:(k / 2)], p = rows[i, -(1:(k / 2))])
  })
  run <- function() {
    if (job == "neighbours") return(HTS.predict.knn(series, k = 3)@m)
    HTS.exponential.smoothing(series, 0.3)$SmoothedHTS@data[[nrow(rows)]]@m
  }
}
seconds <- system.time(answer <- run())[["elapsed"]]
if (seconds < 2) seconds <- median(replicate(3, system.time(run())[["elapsed"]]))
writeLines(sprintf("%.17g", c(seconds, answer)), arguments[4])
