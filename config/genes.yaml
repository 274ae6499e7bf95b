# Which genes tell two leukemias apart? 72 patients and 7,129 genes (Golub et al. 1999), as one
# row a patient. Put the file in data/, or change the path.
data:
  path: ../data/golub_samples_by_genes.csv.gz
  target: cancer
  ignore: [patient, split]
model:
  penalty: elastic_net           # keeps correlated genes together, where the lasso picks one
  max_features: 50
cv:
  folds: 10
  rule: 1se
grid:
  model.l1_ratio: [0.5, 0.9]
