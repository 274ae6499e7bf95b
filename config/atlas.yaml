# Cell types from log-normalized expression. Needs proxflow[anndata].
# Put the file in data/, or change the path.
data:
  path: ../data/atlas.h5ad
  target: cell_type
  group: donor                   # so that the scores hold for new donors
model:
  loss: multinomial
  penalty: lasso
  class_weight: balanced         # rare types count as much as common ones
  lambdas: {count: 16, min_ratio: 0.01}
