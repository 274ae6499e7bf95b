# Writes the numbers that test_glmnet_reference.py compares with. Needs glmnet 5 and jsonlite.
#
#   PROXFLOW_DATA=... Rscript tests/selection/glmnet_reference.R > tests/selection/glmnet_reference.json
suppressPackageStartupMessages(library(glmnet))

FOLDS <- 3

read_data <- function(name) {
  read.csv(file.path(Sys.getenv("PROXFLOW_DATA"), name), check.names = FALSE)
}

# Every column is standardized, by each fit's own rows. Row i, from 0, is in fold i mod FOLDS.
reference <- function(x, y, family, lambdas, loss, offset = NULL) {
  fold <- (seq_along(y) - 1) %% FOLDS
  fit <- function(rows) {
    glmnet(x[rows, ], y[rows], family,
      offset = offset[rows], lambda = lambdas, control = list(thresh = 1e-15, maxit = 1e7)
    )
  }
  mean_loss <- function(path, rows) {
    unname(colMeans(loss(y[rows], predict(path, x[rows, ], newoffset = offset[rows]))))
  }
  held_out <- sapply(seq_len(FOLDS) - 1, function(v) mean_loss(fit(fold != v), fold == v))
  path <- fit(TRUE)
  deviation <- sqrt(colMeans(x^2) - colMeans(x)^2)
  best <- which.min(rowMeans(held_out))
  chosen <- path$beta[, best]
  list(
    lambda_max = glmnet(x, y, family, offset = offset, nlambda = 3, lambda.min.ratio = 0.9)$lambda[1],
    lambdas = lambdas,
    objectives = unname(mean_loss(path, TRUE) + lambdas * colSums(abs(path$beta) * deviation)),
    held_out_losses = t(held_out),
    lambda = lambdas[best],
    intercept = unname(path$a0[best]),
    coefficients = as.list(chosen[chosen != 0])
  )
}

golub <- function() {
  data <- read_data("golub_samples_by_genes.csv.gz")
  genes <- as.matrix(data[setdiff(names(data), c("patient", "split", "cancer"))])
  logistic <- function(y, z) log1p(exp((1 - 2 * y) * z))
  reference(genes, as.numeric(data$cancer == "AML"), "binomial", c(0.3, 0.1, 0.03, 0.01), logistic)
}

# VehGas is left out: its two dummies standardize to one column, so their split is arbitrary.
claims <- function() {
  data <- read_data("freMTPL2freq.csv.gz")
  dummies <- function(column) {
    levels <- t(fac2sparse(data[[column]]))
    colnames(levels) <- paste0(column, "=", colnames(levels))
    levels
  }
  numbers <- as.matrix(data[c("VehPower", "VehAge", "DrivAge", "BonusMalus", "Density")])
  x <- cbind(numbers, dummies("Area"), dummies("VehBrand"), dummies("Region"))
  poisson <- function(y, z) exp(z) - y * z
  reference(x, data$ClaimNb, "poisson", c(1e-2, 3e-3, 1e-3, 3e-4), poisson, log(data$Exposure))
}

numbers <- list(glmnet = format(packageVersion("glmnet")), golub = golub(), claims = claims())
writeLines(jsonlite::toJSON(numbers, auto_unbox = TRUE, digits = I(12), pretty = TRUE))
