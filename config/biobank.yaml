# A polygenic score from one PLINK fileset for each chromosome. Needs proxflow[plink].
# Put the files in data/, or change the paths.
data:
  path: ../data/chr*.bed
  samples: ../data/people.tsv    # IID, the trait and the covariates, in any order
  target: height
  features: [age, sex, PC1, PC2] # beside the variants
  holdout: 0.1
model:
  penalty: lasso
  penalty_factors: {age: 0, sex: 0, PC1: 0, PC2: 0}
  lambdas: {count: 32, min_ratio: 0.05}
