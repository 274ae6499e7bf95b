"""The objective over a batch of models: where coefficients meet the stored rows."""
