# A spam filter: the SMS Spam Collection (Almeida and Gómez Hidalgo 2011), from the UCI repository.
# Put the file in data/, or change the path.
data:
  path: ../data/SMSSpamCollection
  columns: [label, message]      # the file has no header
  target: label
  text: message
  positive: spam
  holdout: 0.2
cv:
  metric: pr_auc                 # one message in seven is spam, so accuracy says little
grid:
  features.ngrams: [1, 2]
  model.penalty: [lasso, ridge]
