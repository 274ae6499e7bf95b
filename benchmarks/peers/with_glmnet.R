# cv.glmnet, with its folds on forked workers. exchange.py describes the files.
suppressPackageStartupMessages({
  library(glmnet)
  library(doParallel)
  library(jsonlite)
})

request <- fromJSON("request.json")
problem <- fromJSON(file.path(request$problem, "problem.json"))

read_array <- function(name) {
  file <- file.path(request$problem, name)
  size <- if (endsWith(name, "f8")) 8 else 4
  readBin(file, if (size == 8) "double" else "integer", file.size(file) / size, size)
}

x <- read_array("values.f8")
if (file.exists(file.path(request$problem, "starts.i4"))) {
  x <- new("dgCMatrix",
    x = x, i = read_array("rows.i4"), p = read_array("starts.i4"), Dim = problem$shape
  )
} else {
  dim(x) <- problem$shape
}
y <- read_array("y.f8")
offset <- read_array("offset.f8")
fold <- read_array("fold.i4") + 1
families <- c(
  squared = "gaussian", logistic = "binomial", multinomial = "multinomial", poisson = "poisson"
)

fit_with <- function(solver, ...) {
  solver(x, y,
    family = families[[problem$loss]], offset = if (any(offset != 0)) offset,
    alpha = problem$l1_ratio, lambda = problem$lambdas, standardize = FALSE,
    control = list(thresh = request$tolerance, maxit = 1e7), ...
  )
}

registerDoParallel(cores = request$cores)
invisible(file.create("started"))
seconds <- system.time(
  path <- if (request$folds) {
    fit_with(cv.glmnet, foldid = fold, parallel = TRUE)$glmnet.fit
  } else {
    fit_with(glmnet)
  }
)[["elapsed"]]
stopifnot(length(path$lambda) == length(problem$lambdas))

by_output <- if (problem$loss == "multinomial") coef(path) else list(coef(path))
writeBin(unlist(lapply(by_output, as.vector), use.names = FALSE), "coefficients.f8")
write_json(
  list(seconds = seconds, steps = seq_along(path$lambda) - 1, outputs = length(by_output)),
  "answer.json",
  auto_unbox = TRUE
)
