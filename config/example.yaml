# Is a tumour malignant? 569 biopsies with 30 measurements each (Wolberg, Street and Mangasarian).
# scikit-learn ships the table, so this runs offline.
data:
  path: sklearn://breast_cancer
  target: target
  positive: malignant
  holdout: 0.2
grid:
  model.penalty: [lasso, ridge]
