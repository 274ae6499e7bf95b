# Ordinary least squares on professors' salaries: the table Salaries of R's carData package
# (Fox and Weisberg). It gives the fit of lm(salary ~ ., Salaries), with the first level in
# sorted order as the base of each factor. Put the file in data/, or change the path.
data:
  path: ../data/Salaries.csv
  target: salary
model:
  penalty: none
cv:
  folds: 10
  metric: rmse
