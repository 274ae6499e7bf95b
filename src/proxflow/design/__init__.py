"""Where coefficients meet the stored rows: the standardized view, the pass and the objective."""
