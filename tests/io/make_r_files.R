# Writes the R files of the tests. The classes are stand-ins with the slots that are read.
setClass("distributionH", representation(x = "numeric", p = "numeric"))
setClass("MatH", representation(M = "matrix"))
setClass("IData", representation(
  MidP = "data.frame", LogR = "data.frame", ObsNames = "character", VarNames = "character"
))
frame <- data.frame(
  x_min = c(1, 3), x_max = c(2, 4), pair = c("1.5,2", "3,4"), h = c("{[0, 1], 1}", NA),
  "d(<0)" = c(0.25, 1), "d(>=0)" = c(0.75, 0), f = factor(c("Zo\u00eb", NA)), n = c(3L, NA),
  row.names = c("007", "b"), check.names = FALSE
)
cells <- lapply(1:4, function(i) new("distributionH", x = i + 0:2 / 2, p = c(0, 0.25, 1)))
matrix <- new("MatH", M = base::matrix(cells, 2, dimnames = list(c("a", "b"), c("x", "y"))))
midpoints <- new("IData",
  MidP = data.frame(m = c(1, 5)), LogR = data.frame(r = c(1, 0)), ObsNames = c("a", "b"),
  VarNames = "x"
)
save(frame, matrix, midpoints, file = "tables.rda")
saveRDS(structure(
  list(
    i = structure(1 + 2i, class = "symbolic_interval"),
    m = structure(list(list(var = c("x", "y"), prop = c(1, 3))), class = "symbolic_modal"),
    s = structure(list(factor(c("x", "y"))), class = "symbolic_set"),
    h = structure(list(list(breaks = c(0, 1, 3), props = c(1, 3))), class = "symbolic_histogram")
  ),
  class = c("symbolic_tbl", "data.frame"), row.names = c(NA, -1L), concept = "a"
), "rsda.rds")
series <- data.frame(
  date = as.Date(c("1969-12-31", "2020-02-29")), low = c(1, 3), high = c(2, 4),
  due = structure(c(NA, 1L), class = "Date"),
  local = as.POSIXct(c("2020-07-01 12:00:00.25", NA), tz = "Europe/Lisbon"),
  instant = .POSIXct(c(0, Inf)), flag = c(TRUE, NA)
)
spelled <- data.frame(
  textbook = c("{oak, 0.25; pine, 0.75}", "{oak, 1}"), size = c("24 +/- 0.5", NA),
  percent = c("(25%)oak, (75%)pine", "(100%)oak"),
  printed = c('$var [1] "oak" [2] "pine"  $prop [1] 0.25 [2] 0.75 ', NA)
)
spelled$unbroken <- structure(
  list(list(breaks = numeric(), props = c(1, 0, 3)), NULL), class = "symbolic_histogram"
)
spelled$long <- structure(c(5e-324, -0), class = "integer64")
repeated <- series[c(1, 1), 1:3]
latin <- data.frame(town = rawToChar(as.raw(c(0x53, 0xe3, 0x6f))))
save(series, spelled, repeated, latin, file = "frames.rda")
setClass("TdistributionH", representation(tstamp = "numeric"), contains = "distributionH")
setClass("HTS", representation(data = "vector"))
timed <- function(stamps) new("HTS", data = lapply(1:3, function(i) {
  new("TdistributionH", x = i + 0:2, p = c(0, 0.25, 1), tstamp = stamps[[i]])
}))
returns <- timed(list(38749, 38750, 38753))
unstamped <- timed(list(numeric(), numeric(), numeric()))
save(returns, unstamped, file = "series.rda")
