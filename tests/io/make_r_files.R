# Writes tables.rda and rsda.rds. The classes are stand-ins that have the slots which are read.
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
