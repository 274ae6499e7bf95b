# Click prediction on Criteo's display advertising logs (Criteo Labs 2014): a label, 13 counts and
# 26 hashed categories, with no header. Put the files in data/, or change the path.
data:
  path: ../data/criteo*.tsv*
  columns: [click, I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13,
            C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13,
            C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
  target: click
  categorical: [C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13,
                C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
  holdout: 0.1
features:
  bins: 16                       # the counts have long tails
  hash_bits: 22                  # columns with over 10,000 levels share this space
model:
  penalty: elastic_net
  l1_ratio: 0.5
cv:
  rule: 1se                      # the sparsest model that is as good as the best
cluster:
  memory: 2GB                    # however many rows there are
